"""What a conversion gives."""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Converted:
    job: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What was left out or changed."""


def as_a_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:63].rstrip("-") or "job"
