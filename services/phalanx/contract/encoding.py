"""A command as the value of a Kafka message. Does not import protobuf."""

import json
from collections.abc import Mapping
from typing import Any

from phalanx.config.settings import Limits, Settings
from phalanx.contract.rejections import Refusal
from phalanx.model.errors import InvalidInput

BATCH_COMMANDS, BATCH_BYTES = 1000, 4 * 1024 * 1024
"""The most that one request to the API holds."""
READABLE_BYTES = 4 * 1024 * 1024
"""A message above the size limit is still read for its identity, up to this size."""


def encode_command(command: Mapping[str, Any], request_id: str) -> bytes:
    return json.dumps({**command, "requestId": request_id}, separators=(",", ":")).encode()


def kept_bytes(limits: Limits) -> int:
    """Intake unpacks no more of a compressed message."""
    return max(limits.message_bytes, READABLE_BYTES) + 1


def size_error(value: bytes, limits: Limits) -> InvalidInput | None:
    if len(value) <= limits.message_bytes:
        return None
    size = f"over {len(value) - 1}" if len(value) == kept_bytes(limits) else len(value)
    cause = f"the message's size, {size} bytes, is too large; limits.messageBytes is {limits.message_bytes}"
    return InvalidInput("", cause, Refusal.LIMIT_EXCEEDED)


def with_defaults(job: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """With what the user's own config says of all that the job leaves out."""
    defaults, filled = settings.defaults, dict(job)
    for key, value in (("namespace", defaults.namespace), ("queue", defaults.queue)):
        if value and not job.get(key):
            filled[key] = value
    if defaults.image and isinstance(roles := job.get("roles"), list):
        filled["roles"] = [
            {"image": defaults.image, **role} if isinstance(role, dict) and "template" not in role else role
            for role in roles
        ]
    return filled
