"""Kubernetes quantities, read exactly and written for people."""

import re
from fractions import Fraction
from functools import lru_cache
from math import ceil

from phalanx.model.errors import InvalidInput
from phalanx.model.pods.resources import CPU, WHOLE, Amount, from_thousandths

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {f"{letter}i": 1 << 10 * (power + 1) for power, letter in enumerate("KMGTPE")}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|(\w*))")
_BYTES = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([kmgtpe])i?b?", re.IGNORECASE)


def exact_quantity(value: object, field: str) -> Fraction:
    """A quantity in its own unit. `value` is text or a number."""
    if isinstance(value, int) and abs(value) >= 10**40:
        raise InvalidInput(field, "has more than 40 digits")
    text = str(value).strip(" ")
    if not isinstance(value, bool) and (match := _QUANTITY.fullmatch(text)):
        number, exponent, suffix = match.groups()
        if exponent is not None:
            return Fraction(number) * Fraction(10) ** int(exponent)
        if suffix in _DECIMAL:
            return Fraction(number) * Fraction(10) ** _DECIMAL[suffix]
        if suffix in _BINARY:
            return Fraction(number) * _BINARY[suffix]
    advice = "a number, with a suffix such as m, G or Gi if needed"
    if near := _BYTES.fullmatch(text[:60]):
        letter = near[2].upper()
        advice = f"{near[1]}{letter.replace('K', 'k')} or {near[1]}{letter}i"
    raise InvalidInput(field, f'"{text[:60]}" is not a quantity; write {advice}')


@lru_cache(maxsize=8192, typed=True)
def thousandths(value: str | int | float) -> int:
    """A quantity in thousandths of its unit, rounded up: the finest that the API server keeps."""
    exact = exact_quantity(value, "")
    if exact < 0:
        raise InvalidInput("", f'"{value}" is negative; write 0 or more')
    return ceil(exact * 1000)


def parse_quantity(resource: str, value: object, field: str) -> Amount:
    """A quantity as an amount, rounded up as Kubernetes does. It may exceed 64 bits."""
    try:
        amount = thousandths(value if isinstance(value, str | int | float) else str(value))
    except InvalidInput as error:
        raise InvalidInput(field, error.cause) from None
    return from_thousandths(resource, amount)


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-")


def format_quantity(resource: str, amount: Amount) -> str:
    """The shortest exact spelling, which `parse_quantity` reads back."""
    if amount % 1:
        return f"{round(amount * WHOLE) / WHOLE:.3f}".rstrip("0").rstrip(".")
    amount = int(amount)
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    spellings = [str(amount)]
    if amount and is_bytes(resource):
        units = _BINARY | {suffix: 10**power for suffix, power in _DECIMAL.items() if power > 0}
        spellings += [f"{amount // size}{suffix}" for suffix, size in units.items() if amount % size == 0]
    return min(spellings, key=len)
