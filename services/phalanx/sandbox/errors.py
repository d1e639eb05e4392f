"""The error for a sandbox that cannot do what it was asked."""

from pathlib import Path


class SandboxError(Exception):
    """Says what failed and what to do about it."""


def with_log(message: str, log: Path) -> SandboxError:
    """An error that quotes the end of the log."""
    lines = log.read_text(errors="replace").splitlines()[-15:] if log.exists() else []
    return SandboxError("\n".join([f"{message}. The end of {log}:", *(f"  {line[:400]}" for line in lines)]))
