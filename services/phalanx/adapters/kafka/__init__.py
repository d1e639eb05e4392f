"""Kafka: topics, producing and consuming."""
