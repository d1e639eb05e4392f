"""A job's life: its records, and every change to them."""
