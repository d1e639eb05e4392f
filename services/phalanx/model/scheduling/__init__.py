"""The settings, the queues, and what the engine decides."""
