"""The users' commands. A package, so that its tests share one installation."""
