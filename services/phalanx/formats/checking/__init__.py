"""Checks parsed documents, with errors that name the field."""
