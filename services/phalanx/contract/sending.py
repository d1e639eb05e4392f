"""A command on its way out."""

from collections.abc import Mapping
from typing import Any

from phalanx.config.settings import Limits
from phalanx.contract.decoding import decode_command
from phalanx.contract.encoding import encode_command
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import JobKey, Rejection


def checked_command(command: Mapping[str, Any], request_id: str, limits: Limits) -> tuple[JobKey, bytes]:
    """Raises `InvalidInput` for all that intake could reject without knowing the queues and the jobs."""
    value = encode_command(command, request_id)
    decoded = decode_command(value, limits)
    if isinstance(decoded, Rejection):
        raise InvalidInput("", decoded.message, decoded.reason)
    return decoded.action.key, value


def message_key(key: JobKey) -> bytes:
    return f"{key.namespace}/{key.name}".encode()
