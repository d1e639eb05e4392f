"""Text, YAML, JSON and CSV."""
