"""The CEL functions that Kubernetes adds for selectors.

The library takes no types of ours, so a quantity or a version is bytes, spelt alike when the two are equal.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import exact_quantity

_NUMBER = "0|[1-9][0-9]*"
_VERSION = re.compile(rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


def quantity(amount: Fraction) -> bytes:
    return f"q{amount}".encode()


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := re.fullmatch(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+)(.*))?", text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not _VERSION.fullmatch(text):
        raise ValueError(f'"{text[:60]}" is not a semantic version')
    return b"v" + text.partition("+")[0].encode()


def _parsed_quantity(text: str) -> bytes:
    try:
        return quantity(exact_quantity(text, ""))
    except InvalidInput as error:
        raise ValueError(error.cause) from None


def _amount(value: bytes | int) -> Fraction:
    if not isinstance(value, int) and value[:1] != b"q":
        raise ValueError("a quantity was expected")
    return Fraction(value if isinstance(value, int) else value[1:].decode())


def _version(value: bytes) -> tuple[Any, ...]:
    """In the order of precedence: a release after its pre-releases, and numbers before words."""
    if value[:1] != b"v" or not (found := _VERSION.fullmatch(value[1:].decode())):
        raise ValueError("a version was expected")
    parts = [(0, int(each), "") if each.isdecimal() else (1, 0, each) for each in (found[4] or "").split(".")]
    return int(found[1]), int(found[2]), int(found[3]), found[4] is None, parts


def _compare(one: bytes, other: bytes) -> int:
    read: Callable[[bytes], Any] = _version if one[:1] == b"v" else _amount
    first, second = read(one), read(other)
    return int(first > second) - int(first < second)


def _is_integer(value: bytes) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return int(_amount(value))


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def parses(*values: Any) -> bool:
        try:
            return bool(parse(*values))
        except ValueError:
            return False

    return parses


FUNCTIONS: dict[str, tuple[Callable[..., Any], str, list[str]]] = {
    "quantity": (_parsed_quantity, "BYTES", ["STRING"]),
    "isQuantity": (_parses(_parsed_quantity), "BOOL", ["STRING"]),
    "semver": (semver, "BYTES", ["STRING", "STRING BOOL"]),
    "isSemver": (_parses(semver), "BOOL", ["STRING", "STRING BOOL"]),
    "sign": (lambda value: _compare(value, quantity(Fraction())), "INT", ["BYTES", ".BYTES"]),
    "compareTo": (_compare, "INT", [".BYTES BYTES"]),
    "isGreaterThan": (lambda *both: _compare(*both) > 0, "BOOL", [".BYTES BYTES"]),
    "isLessThan": (lambda *both: _compare(*both) < 0, "BOOL", [".BYTES BYTES"]),
    "add": (
        lambda one, other: quantity(_amount(one) + _amount(other)),
        "BYTES",
        [".BYTES BYTES", ".BYTES INT"],
    ),
    "sub": (
        lambda one, other: quantity(_amount(one) - _amount(other)),
        "BYTES",
        [".BYTES BYTES", ".BYTES INT"],
    ),
    "isInteger": (_is_integer, "BOOL", [".BYTES"]),
    "asInteger": (_as_integer, "INT", [".BYTES"]),
    "asApproximateFloat": (lambda value: float(_amount(value)), "DOUBLE", [".BYTES"]),
    "major": (lambda value: _version(value)[0], "INT", [".BYTES"]),
    "minor": (lambda value: _version(value)[1], "INT", [".BYTES"]),
    "patch": (lambda value: _version(value)[2], "INT", [".BYTES"]),
    "sum": (sum, "DYN", [".LIST"]),
    "min": (min, "DYN", [".LIST"]),
    "max": (max, "DYN", [".LIST"]),
    "isSorted": (lambda values: values == sorted(values), "BOOL", [".LIST"]),
}
"""By name: its code, its result's type, and each list of arguments. A leading point makes it a method."""
