"""The one way in which anything that is derived from the state learns that it is out of date.

The state notes in a journal what it has changed, and knows nothing of who reads it.
"""

from collections.abc import Collection
from typing import Generic, TypeVar

T = TypeVar("T")
V = TypeVar("V")


class Journal(Generic[T]):
    __slots__ = ("_entries", "keeps", "position")

    def __init__(self, keeps: int = 2000) -> None:
        self.position = 0
        """Rises with every change."""
        self.keeps = keeps
        """A reader that misses more changes than this may have to start over."""
        self._entries: list[T] = []

    def note(self, changed: Collection[T]) -> None:
        self._entries += changed
        self.position += len(changed)
        if len(self._entries) > 2 * self.keeps:
            del self._entries[: -self.keeps]

    def note_one(self, changed: T) -> None:
        self._entries.append(changed)
        self.position += 1
        if not self.position % 1024:
            self.note(())

    def note_all(self) -> None:
        self._entries.clear()
        self.position += 1

    def since(self, position: int) -> list[T] | None:
        missed = self.position - position
        return None if missed > len(self._entries) else self._entries[len(self._entries) - missed :]


class Reader(Generic[T]):
    __slots__ = ("_journal", "_position")

    def __init__(self, journal: Journal[T]) -> None:
        self._journal = journal
        self._position = -1

    @property
    def is_behind(self) -> bool:
        return self._position != self._journal.position

    def take(self) -> Collection[T] | None:
        """What has changed since the last call, each once. None if it may be anything, as at first."""
        journal = self._journal
        if self._position == journal.position:
            return ()
        changed, self._position = journal.since(self._position), journal.position
        return changed if changed is None or len(changed) == 1 else dict.fromkeys(changed)


class Memo(Generic[T, V]):
    """Answers that hold until the journal's next change."""

    def __init__(self, journal: Journal[int]) -> None:
        self._journal = journal
        self._position = -1
        self._answers: dict[T, V] = {}

    def current(self) -> dict[T, V]:
        if self._position != self._journal.position:
            self._position, self._answers = self._journal.position, {}
        return self._answers
