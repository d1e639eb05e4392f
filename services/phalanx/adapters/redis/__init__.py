"""Redis, which caches the node inventory."""
