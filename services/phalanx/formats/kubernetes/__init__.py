"""Kubernetes's objects."""
