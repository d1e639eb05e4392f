"""Turns a refusal into a `Rejection`, whose text is short and safe to store whatever the message held."""

import re
from enum import StrEnum

from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Command, Rejection

_UNSAFE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


class Refusal(StrEnum):
    """The reason codes of decoding and of the guards. They are part of the views."""

    MALFORMED = "Malformed"
    INVALID = "Invalid"
    LIMIT_EXCEEDED = "LimitExceeded"
    UNKNOWN_QUEUE = "UnknownQueue"
    FORBIDDEN = "Forbidden"
    CONFLICT = "Conflict"
    NOT_FOUND = "NotFound"
    QUEUE_FULL = "QueueFull"
    DEPENDENCY_CYCLE = "DependencyCycle"
    EXPIRED = "Expired"


def rejection_of(error: InvalidInput, command: Command | Rejection) -> Rejection:
    if isinstance(command, Rejection):
        return rejection(error, command.request_id, command.namespace, command.name, command.run_id)
    key = command.action.key
    return rejection(error, command.request_id, key.namespace, key.name, key.run_id)


def rejection(error: InvalidInput, *identity: object) -> Rejection:
    """`identity` is the request id, namespace, name and run id, as far as they are known."""
    message = _safe(error.cause, 600)
    if error.field:
        message = f"{_safe(error.field, 400)}: {message}"
    return Rejection(
        str(error.reason), message, *(_safe(part, 253) if isinstance(part, str) else "" for part in identity)
    )


def _safe(text: str, length: int) -> str:
    return _UNSAFE.sub("\ufffd", text if len(text) <= length else text[: length - 1] + "…")
