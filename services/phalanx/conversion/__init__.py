"""Turns what was written for another scheduler into a job file, and names all that has no equal."""
