"""Decodes and checks commands, and stores them together with how far it has read."""
