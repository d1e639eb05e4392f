"""An *era* is a stretch of the database's life in which it cannot have lost a commit.

A restored or promoted database cannot tell what it lacks, and whatever could tell it may be out of reach.
So any other server process, or other files under the same one, begin an era. Its ids and epochs start at a
number that is read off the clock, and which grows faster than they are given out. An era is known by that
number, and an installation's first by 0.
"""

import structlog

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.model.errors import Unavailable

log = structlog.get_logger(__name__)

_IDS_PER_SECOND = 100_000
"""Ids then stay below 2^53, and so exact in JSON, for 2,800 years."""
_LEAP = 10**9
"""How far ids move on when the clock is behind the one that began an earlier era."""
_SEQUENCES = [f"{table}_id_seq" for table in ("jobs", "pods", "events", "audit")]
_SERVER = "extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath('eras')"

ERA = f"(SELECT first_id FROM eras WHERE server = {_SERVER})"
"""The present era in SQL. It is null until someone has begun it, and no id may be drawn until then."""

_BEGIN = f"""
    INSERT INTO eras (server, first_id)
    SELECT {_SERVER}, CASE WHEN by_clock > highest THEN by_clock ELSE highest + {_LEAP} END
    FROM (SELECT (extract(epoch FROM clock_timestamp() - '2025-01-01Z') * {_IDS_PER_SECOND})::bigint,
                 greatest({", ".join(f"(SELECT last_value FROM {name})" for name in _SEQUENCES)},
                          (SELECT max(epoch) FROM epochs))) AS known(by_clock, highest)
    RETURNING first_id"""


class EraOver(Unavailable):
    def __init__(self) -> None:
        super().__init__("postgres", "it has been restarted, restored or replaced")


async def present_era(database: Database) -> int:
    """Begins it if nobody has."""
    ((era,),) = await database.rows(f"SELECT {ERA}")
    if era is None:
        async with database.transaction() as transaction:
            await transaction.lock("eras")
            if (era := await transaction.value(f"SELECT {ERA}")) is None:
                era = await _begin(transaction)
    return int(era)


async def _begin(transaction: Transaction) -> int:
    first_id: int = await transaction.value(_BEGIN)
    await transaction.run(
        "SELECT setval(name::regclass, $2) FROM unnest($1::text[]) AS name", _SEQUENCES, first_id
    )
    log.warning("the database was restarted, restored or replaced, so ids leap ahead", first_id=first_id)
    return first_id
