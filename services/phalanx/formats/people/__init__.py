"""Amounts, times and advice, as people read them."""
