"""Postgres, which holds the truth."""
