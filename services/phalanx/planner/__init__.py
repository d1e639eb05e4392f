"""Says what the scheduler would do with some manifests, and changes nothing."""
