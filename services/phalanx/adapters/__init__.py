"""The only importers of the Kafka, Kubernetes, Postgres and Redis clients."""
