"""A job's pods by role and index, and sets of them that cost as little at 100,000 pods as at ten."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

Slot = tuple[str, int]
"""One of a job's pods: its role's name and its index."""
Span = tuple[str, int] | tuple[str, int, int]
"""One slot, or a role with the first and the last of some indexes in a row."""
_MANY = 200


class Slots(Set[Slot]):
    """It never changes. Each role has one number, whose bits are its indexes."""

    __slots__ = ("_bits",)

    def __init__(self, slots: Iterable[Slot] = ()) -> None:
        self._bits: dict[str, int] = {}
        self._add(slots)

    @classmethod
    def of_spans(cls, spans: Iterable[Span]) -> "Slots":
        slots = cls()
        for role, *ends in spans:
            slots._bits[role] = slots._bits.get(role, 0) | (2 << ends[-1]) - (1 << ends[0])
        return slots

    @classmethod
    def of_role(cls, role: str, indexes: Sequence[int]) -> "Slots":
        """For many indexes, since setting one bit copies the whole number."""
        slots, digits = cls(), bytearray(b"0") * (max(indexes) + 1)
        for index in indexes:
            digits[index] = 49  # "1"
        slots._bits[role] = int(digits[::-1], 2)
        return slots

    def spans(self) -> list[Span]:
        return [
            (role, first) if first == last else (role, first, last)
            for role, bits in self._bits.items()
            for first, last in ((ones.start(), ones.end() - 1) for ones in re.finditer("1+", bin(bits)[::-1]))
        ]

    def __iter__(self) -> Iterator[Slot]:
        return ((role, index) for role, *ends in self.spans() for index in range(ends[0], ends[-1] + 1))

    def __contains__(self, slot: Any) -> bool:
        return bool(self._bits.get(slot[0], 0) >> slot[1] & 1)

    def __len__(self) -> int:
        return sum(map(int.bit_count, self._bits.values()))

    def __bool__(self) -> bool:
        return bool(self._bits)

    def __eq__(self, other: object) -> bool:
        return self._bits == other._bits if isinstance(other, Slots) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._bits.items()))

    def __repr__(self) -> str:
        return f"Slots.of_spans({self.spans()})"

    def union(self, *others: Iterable[Slot]) -> "Slots":
        joined = Slots()
        joined._bits.update(self._bits)
        for slots in others:
            joined._add(slots)
        return joined

    def difference(self, slots: Iterable[Slot]) -> "Slots":
        left, gone = Slots(), (slots if isinstance(slots, Slots) else Slots(slots))._bits
        left._bits = {role: kept for role, bits in self._bits.items() if (kept := bits & ~gone.get(role, 0))}
        return left

    def counts(self) -> dict[str, int]:
        """By role, of those that have any."""
        return {role: bits.bit_count() for role, bits in self._bits.items()}

    def count_below(self, role: str, index: int) -> int:
        bits = self._bits.get(role, 0)
        return bits.bit_count() - (bits >> index).bit_count()

    def first_gap(self, role: str) -> int:
        """The role's lowest index that is not here."""
        bits = self._bits.get(role, 0)
        return (~bits & bits + 1).bit_length() - 1

    def _add(self, slots: Iterable[Slot]) -> None:
        bits = self._bits
        if type(slots) is Slots:
            bits |= {role: bits.get(role, 0) | more for role, more in slots._bits.items()}
        elif type(slots) is dict and len(slots) > _MANY:
            by_role = defaultdict(list)
            for role, index in slots:
                by_role[role].append(index)
            for role, indexes in by_role.items():
                self._add(Slots.of_role(role, indexes))
        else:
            for role, index in slots:
                bits[role] = bits.get(role, 0) | 1 << index


NO_SLOTS = Slots()
