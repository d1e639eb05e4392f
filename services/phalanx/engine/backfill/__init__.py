"""Heads, their reservations, and what may run beside them."""
