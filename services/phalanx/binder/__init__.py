"""Makes Kubernetes match the placements, evictions and stops that are committed."""
