"""Tells the workers of a group that one of them has died, much sooner than any time-out could.

Each keeps a connection open under its own name. The kernel closes it when the process dies, and not
while the process is merely slow. The connection is always in a transaction, so a pooler does not lend it out.
"""

import asyncio
import zlib
from collections.abc import Awaitable, Callable

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.config.settings import Settings

_LOOK_SECONDS = 0.2
_MISSES = 4
"""So many looks in a row leave time for a living worker to replace a connection that was cut."""


async def watch_peers(
    settings: Settings, group: str, own_name: Callable[[], str], on_death: Callable[[str], Awaitable[None]]
) -> None:
    """Runs until its connection fails. Only those that it saw can be missed, so a restart accuses nobody."""
    mark = mark_of(group)
    patience_ms = int(1000 * (settings.kafka.session_timeout_seconds + 5))
    misses: dict[str, int] = {}
    database = Database(settings.postgres, timeout_seconds=5)
    try:
        async with database.transaction() as transaction:
            while True:
                present = await _look(transaction, mark, own_name(), patience_ms)
                misses = {name: count + 1 for name, count in misses.items() if count < _MISSES}
                misses |= dict.fromkeys(present, 0)
                for name in [name for name, count in misses.items() if count == _MISSES]:
                    await on_death(name)
                await asyncio.sleep(_LOOK_SECONDS)
    finally:
        await database.close()


def mark_of(group: str) -> str:
    """What its members' `application_name` begins with. The whole may have only 63 characters."""
    return f"{zlib.crc32(group.encode()):08x} "


async def _look(transaction: Transaction, mark: str, own_name: str, patience_ms: int) -> list[str]:
    """Each look has a transaction of its own, which sees the sessions afresh and holds up no vacuum."""
    await transaction.run("COMMIT AND CHAIN")
    names: list[str] = await transaction.value(
        """SELECT array(SELECT application_name FROM pg_stat_activity
                        WHERE starts_with(application_name, $1) AND pid <> pg_backend_pid()),
                  set_config('application_name', $1 || $2, false),
                  set_config('idle_in_transaction_session_timeout', $3, true)""",
        mark,
        own_name,
        str(patience_ms),
    )
    return [name.removeprefix(mark) for name in names if name != mark]
