"""The names of a job's pods, hosts and Service. Each is a DNS label, and the same on every call."""

from hashlib import sha256

_LABEL_LENGTH = 63
_ROLE_LENGTH = 52
"""Leaves room for any index."""


def pod_name(job_name: str, role: str, index: int, placement_id: int) -> str:
    """Unique through the placement's id alone, so the job and the role may be cut short."""
    return _fitted(f"{job_name}-{role}", f"-{index}-{placement_id}")


def service_name(job_id: int, job_name: str) -> str:
    """Unlike a job's name, a Service's must start with a letter."""
    return _fitted(job_name if job_name[0].isalpha() else f"j{job_name}", f"-j{job_id}")


def host_name(role: str, index: int) -> str:
    """Unique within the job, and kept by a pod's replacement."""
    if len(role) > _ROLE_LENGTH:
        role = f"{role[: _ROLE_LENGTH - 9]}-{sha256(role.encode()).hexdigest()[:8]}"
    return f"{role}-{index}"


def _fitted(stem: str, ending: str) -> str:
    return stem[: _LABEL_LENGTH - len(ending)].rstrip("-") + ending
