"""The HTTP API: a stateless door in front of Kafka and the views."""
