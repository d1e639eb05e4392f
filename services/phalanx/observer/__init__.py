"""Watches the cluster: writes the inventory to Redis, and what becomes of pods to Postgres."""
