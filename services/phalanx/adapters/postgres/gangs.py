"""Gangs are stored once each, under a hash of their content, however many jobs ask for the same."""

import hashlib
from collections import deque
from collections.abc import Iterable
from weakref import WeakKeyDictionary, WeakValueDictionary

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.model.jobs.gangs import Gang

_COLUMNS = Columns(tables.gangs, ["id", "spec"])
_MOST_KEPT = 2000
_decode = msgspec.json.Decoder(Gang).decode


class Gangs:
    """Knows the latest gangs, and any other for as long as a job in this process has it."""

    def __init__(self) -> None:
        self._by_id: WeakValueDictionary[int, Gang] = WeakValueDictionary()
        self._ids: WeakKeyDictionary[Gang, int] = WeakKeyDictionary()
        self._latest: deque[Gang] = deque(maxlen=_MOST_KEPT)

    def id_of(self, gang: Gang) -> int:
        if (found := self._ids.get(gang)) is None:
            # Read back first, so that 30 and 30.0 hash alike.
            digest = hashlib.blake2b(to_json(_decode(to_json(gang))).encode(), digest_size=8).digest()
            found = int.from_bytes(digest, signed=True)
            self._remember(found, gang)
        return found

    async def read(self, transaction: Transaction, ids: Iterable[int]) -> dict[int, Gang]:
        wanted = set(ids)
        found = {gang_id: gang for gang_id in wanted if (gang := self._by_id.get(gang_id)) is not None}
        if missing := wanted - found.keys():
            rows = await transaction.rows(
                "SELECT id, spec::text FROM gangs WHERE id = ANY($1)", list(missing)
            )
            for gang_id, spec in rows:
                found[gang_id] = _decode(spec)
                self._remember(gang_id, found[gang_id])
        return found

    async def write(self, transaction: Transaction, gangs: dict[int, Gang]) -> None:
        """The shared lock keeps `prune_gangs` from removing a gang that a job is about to use."""
        if gangs:
            await transaction.run(
                "SELECT pg_advisory_xact_lock_shared(hashtext(current_schema() || 'gangs'), 0)"
            )
            stored = await transaction.column("SELECT id FROM gangs WHERE id = ANY($1)", list(gangs))
            missing = sorted(gangs.keys() - set(stored))
            await _COLUMNS.insert(
                transaction, [(key, gangs[key]) for key in missing], "ON CONFLICT DO NOTHING"
            )

    def _remember(self, gang_id: int, gang: Gang) -> None:
        self._latest.append(gang)
        self._by_id[gang_id] = gang
        self._ids[gang] = gang_id


async def prune_gangs(transaction: Transaction) -> None:
    await transaction.lock("gangs")
    await transaction.run("DELETE FROM gangs WHERE NOT EXISTS (SELECT FROM jobs WHERE gang_id = gangs.id)")
