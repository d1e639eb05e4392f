"""Jobs as users submit them."""
