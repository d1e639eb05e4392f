"""Phalanx's own API and the login provider, as their clients see them."""
