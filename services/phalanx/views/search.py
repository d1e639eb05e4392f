"""Reads what people type to find jobs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from phalanx.model.errors import InvalidInput

_MOST_WORDS = 12
_ADDRESS = re.compile(
    r"(?:(?P<namespace>[^/@]*)/)?(?P<name>[^@\[]*)(?:\[(?P<index>[0-9]{1,9})\])?"
    r"(?:@(?P<run_id>[^\[]*))?(?:\[(?P<late_index>[0-9]{1,9})\])?"
)


@dataclass(frozen=True, slots=True)
class Address:
    """`NAMESPACE/NAME[INDEX]@RUN`, with None for what is left out. `NAME@` is the run with no id."""

    namespace: str | None
    name: str
    index: int | None = None
    run_id: str | None = None

    @classmethod
    def of(cls, text: str) -> "Address":
        if not (parts := _ADDRESS.fullmatch(text)):
            return cls(None, text)
        index = parts["index"] or parts["late_index"]
        return cls(parts["namespace"] or None, parts["name"], int(index) if index else None, parts["run_id"])


@dataclass(frozen=True, slots=True)
class Word:
    """A job matches if any reading does, since a user's name may hold `@`, `/` or `=` too."""

    plain: str
    """In lower case, as is the address."""
    address: Address | None
    labels: Mapping[str, str]


def words_of(text: str) -> list[Word]:
    words = list(dict.fromkeys(text.split()))
    if len(words) > _MOST_WORDS:
        raise InvalidInput("the search", f"has {len(words)} words; give at most {_MOST_WORDS}")
    return [_word(each) for each in words]


def _word(text: str) -> Word:
    plain, pairs = text.lower(), [part.partition("=") for part in text.split(",")]
    if all(key and equals for key, equals, _ in pairs):
        return Word(plain, None, {key: value for key, _, value in pairs})
    address = Address.of(plain)
    return Word(plain, None if address.name == plain else address, {})
