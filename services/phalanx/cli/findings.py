"""The result of a check. One that fails keeps jobs from running; a warning does not."""

from dataclasses import dataclass

OK, WARNING, FAILED = "ok", "warning", "failed"


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    result: str
    detail: str
