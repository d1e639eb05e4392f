"""Phalanx, a gang scheduler for Kubernetes. Only `phalanx.client` and `phalanx.v1` are public."""
