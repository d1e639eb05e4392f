"""Jobs whose pods someone else's controller makes."""
