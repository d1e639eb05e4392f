"""Who may evict whom, and which victims a unit takes."""
