"""Nodes, volumes and the other objects that limit placement."""
