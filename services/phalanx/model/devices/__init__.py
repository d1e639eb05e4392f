"""Devices that a driver describes one by one, the claims for them, and how the two are matched."""
