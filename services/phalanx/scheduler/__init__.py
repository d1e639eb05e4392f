"""Keeps a pool in memory, calls the engine, and commits its plans."""
