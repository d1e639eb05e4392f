"""Readers that turn files and Kubernetes objects into the model. A mistake is an `InvalidInput`."""
