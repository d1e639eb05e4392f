"""A reader that sees only some namespaces. It narrows the views themselves, so no query can forget to."""

import asyncio
import re
from collections.abc import Sequence
from functools import lru_cache

from phalanx.adapters.postgres.views_connection import Reader
from phalanx.views.reads import Row

BY_NAMESPACE = (
    "jobs",
    "arrays",
    "pending_jobs",
    "pods",
    "job_events",
    "preemptions",
    "rejections",
    "usage",
    "audit",
    "stray_pods",
)
"""Every view with that column."""


class ScopedReader:
    def __init__(
        self, reader: Reader, schema: str, namespaces: Sequence[str] | None, turns: asyncio.Semaphore
    ) -> None:
        """None is all namespaces. `turns` keeps one person's queries from taking every connection."""
        self.namespaces = namespaces
        self._reader = reader
        self._schema = schema
        self._turns = turns

    async def rows(self, statement: str, *values: object) -> list[Row]:
        async with self._turns:
            if self.namespaces is not None and (scoped := _scoped(statement, self._schema, len(values) + 1)):
                return await self._reader.rows(scoped, *values, self.namespaces)
            return await self._reader.rows(statement, *values)


@lru_cache(maxsize=512)
def _scoped(statement: str, schema: str, place: int) -> str | None:
    shadows = ", ".join(
        f'{view} AS NOT MATERIALIZED (SELECT * FROM "{schema}".{view} WHERE namespace = ANY(${place}))'
        for view in BY_NAMESPACE
        if re.search(rf"\b{view}\b", statement)
    )
    if not shadows:
        return None
    if own := re.match(r"\s*WITH( RECURSIVE)?\s", statement):
        return f"{own[0]}{shadows}, {statement[own.end() :]}"
    return f"WITH {shadows} {statement}"
