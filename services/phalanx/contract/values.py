"""Makes any parsed document plain JSON that Postgres and Kubernetes take, or says where it is not."""

import math
import re
from collections.abc import Mapping
from typing import Any

from phalanx.contract.rejections import Refusal
from phalanx.model.errors import InvalidInput

REPEATED = object()
"""What a reader leaves as the value of a key that came twice."""

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class _Flaw(Exception):
    """Collects its path on the way up, so that a sound document pays nothing for paths."""

    def __init__(self, cause: str, reason: Refusal = Refusal.INVALID) -> None:
        self.cause = cause
        self.reason = reason
        self.path = ""


def plain(document: object, nesting: int, field: str = "") -> Any:
    try:
        return _plain(document, nesting, nesting)
    except _Flaw as flaw:
        raise InvalidInput(f"{field}{flaw.path}".lstrip("."), flaw.cause, flaw.reason) from None


def number(value: float) -> int | float:
    """Protobuf's Struct holds only doubles, and Kubernetes refuses 8080.0 as a port."""
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _plain(value: object, room: int, nesting: int) -> Any:
    if isinstance(value, str):
        return _text(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return _number(value)
    if value is REPEATED:
        raise _Flaw("is a repeated key; give it once")
    if not isinstance(value, dict | list | tuple | Mapping):
        raise _Flaw(f"is a {type(value).__name__}, which JSON cannot hold")
    if not room:
        raise _Flaw(f"is nested too deeply; limits.nesting is {nesting} levels", Refusal.LIMIT_EXCEEDED)
    is_list = isinstance(value, list | tuple)
    found: dict[Any, Any] = {}
    for key, item in enumerate(value) if isinstance(value, list | tuple) else value.items():
        if not (is_list or isinstance(key, str)):
            raise _Flaw("has a key that is not text; put it in quotes")
        try:
            found[_text(key) if isinstance(key, str) else key] = _plain(item, room - 1, nesting)
        except _Flaw as flaw:
            flaw.path = (f"[{key}]" if is_list else f".{key}") + flaw.path
            raise
    return list(found.values()) if is_list else found


def _text(text: str) -> str:
    if bad := _UNSTORABLE.search(text):
        what = "a NUL character" if bad[0] == "\x00" else "a lone surrogate, half of a UTF-16 character"
        raise _Flaw(f"contains {what}, which cannot be stored")
    return str(text)


def _number(value: int | float) -> int | float | str:
    if isinstance(value, int):
        if abs(value) >= 10**40:
            raise _Flaw("is a number of more than 40 digits")
        return int(value)
    if type(value) is not float:
        # The file reader's own type, whose text is as it was written. No field of a job or of a pod
        # holds a fraction, so this is a quantity or text, and `1.10` must not turn into `1.1`.
        return str(value)
    if not math.isfinite(value):
        raise _Flaw("is NaN or infinite; write a finite number")
    return number(value)
