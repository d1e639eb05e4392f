"""What a webhook's settings may be. No error shows its URL or its secret."""

import base64
import re
from collections.abc import Sequence

from phalanx.config.settings import Webhook
from phalanx.model.errors import InvalidInput

EVENT_TYPES = (
    *("accepted", "starting", "running", "succeeded", "failed", "cancelled", "requeued", "warned"),
    *("evicted", "podLost", "restarting", "repairing", "repaired", "unknown", "found"),
)
_LEAST_KEY_BYTES = 24
_NO_SECRET = f"is not valid; write whsec_ and then {_LEAST_KEY_BYTES} or more random bytes in base64"


def check_webhooks(webhooks: Sequence[Webhook]) -> None:
    """A secret's file is left alone, since users' commands read the same config and lack that file."""
    for i, webhook in enumerate(webhooks):
        field = f"notifications.webhooks[{i}]"
        if not webhook.url:
            raise InvalidInput(f"{field}.url", "is required")
        if bool(webhook.secret) == bool(webhook.secret_file):
            raise InvalidInput(field, "needs either a secret or a secretFile")
        if webhook.secret:
            signing_keys(webhook.secret, f"{field}.secret")
        if not webhook.events:
            raise InvalidInput(f"{field}.events", "is empty; list a type, or remove the key for a job's end")


def signing_keys(secrets: str, field: str) -> list[bytes]:
    """While a secret is being replaced there are two, with white space between them."""
    encoded = [each.removeprefix("whsec_").rstrip("=") for each in secrets.split()]
    if not all(re.fullmatch(r"[A-Za-z0-9+/]+", each) and len(each) % 4 != 1 for each in encoded):
        raise InvalidInput(field, _NO_SECRET)
    keys = [base64.b64decode(f"{each}==") for each in encoded]
    if min(map(len, keys), default=0) < _LEAST_KEY_BYTES:
        raise InvalidInput(field, _NO_SECRET)
    return keys
