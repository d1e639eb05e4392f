"""Pages of a list, by key and in both directions."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")

PAGE = 50


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    is_first: bool
    is_last: bool


async def page_of(
    onward: Callable[[int, Key | None], Awaitable[Sequence[Item]]],
    backward: Callable[[int, Key], Awaitable[Sequence[Item]]],
    following: Key | None,
    preceding: Key | None,
) -> Page[Item]:
    """Each reader gives so many items past a key, the nearest first. Going back ends at a full first page."""
    if preceding is not None:
        items = await backward(PAGE + 1, preceding)
        if len(items) > PAGE:
            return Page(items[:PAGE][::-1], is_first=False, is_last=False)
        following = None
    items = await onward(PAGE + 1, following)
    return Page(items[:PAGE], is_first=following is None, is_last=len(items) <= PAGE)
