"""Whether a unit fits, and on which nodes."""
