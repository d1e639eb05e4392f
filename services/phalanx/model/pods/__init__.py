"""What a pod asks for: amounts, selectors and constraints."""
