"""What a conversion gives."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Converted:
    job: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What was left out or changed."""


def as_a_name(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-")[:63].rstrip("-") or "job"
