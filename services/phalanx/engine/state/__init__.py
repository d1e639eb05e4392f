"""Nodes and their room, queue accounts, jobs and the backlog."""
