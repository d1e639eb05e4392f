"""The small tables that say what there is: the installation, its pools, its workers and its queues."""

from collections.abc import Collection, Iterable

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.adapters.postgres.rights import require_usage
from phalanx.bundled import bundled
from phalanx.model.errors import Unavailable
from phalanx.model.scheduling.queues import Queue

_CLUSTER_QUEUES = Columns(tables.cluster_queues, ["name", "spec", "cluster"])


async def installation_id(database: Database) -> str:
    """Raises `Unavailable` until the database is migrated far enough. A newer schema is fine."""
    needed = max(path.name.split("_")[0] for path in (bundled("migrations") / "versions").glob("[0-9]*.py"))
    async with database.transaction() as transaction:
        await require_usage(transaction, database.settings)
        migrated = await transaction.value("SELECT to_regclass('alembic_version') IS NOT NULL")
        if (
            not migrated
            or (await transaction.value("SELECT version_num FROM alembic_version") or "") < needed
        ):
            raise Unavailable("postgres", "the schema is missing or old; run `phalanx db upgrade`")
        return str(await transaction.value("SELECT id FROM installation"))


async def pool_partitions(database: Database, names: Collection[str]) -> dict[str, int]:
    """Each pool's own partition of the schedulers' topic, for all pools ever known. It never changes."""
    listing = "SELECT name, partition FROM pools"
    known = {name: partition for name, partition in await database.rows(listing)}
    if known.keys() >= set(names):
        return known
    async with database.transaction() as transaction:
        await transaction.lock("pools")
        for name in names:
            await transaction.run(
                "INSERT INTO pools (name, partition) SELECT $1, count(*) FROM pools ON CONFLICT DO NOTHING",
                name,
            )
        return {name: partition for name, partition in await transaction.rows(listing)}


async def worker_seen(
    database: Database, worker_id: str, service: str, pools: Collection[str], clusters: Collection[str]
) -> None:
    await database.rows(
        """INSERT INTO workers (id, service, pools, clusters, last_seen)
           VALUES ($1, $2, $3::text::jsonb, $4::text::jsonb, now()) ON CONFLICT (id) DO UPDATE
           SET pools = excluded.pools, clusters = excluded.clusters, last_seen = excluded.last_seen""",
        f"{service}-{worker_id}",
        service,
        to_json(sorted(set(pools))),
        to_json(sorted(clusters)),
    )


async def worker_left(database: Database, worker_id: str, service: str) -> None:
    await database.rows("DELETE FROM workers WHERE id = $1", f"{service}-{worker_id}")


async def read_cluster_queues(database: Database) -> list[tuple[str, Queue]]:
    """The queues that objects define, each with its cluster. Of two with one name, only the first's."""
    rows = await database.rows(
        "SELECT DISTINCT ON (name) cluster, spec::text FROM cluster_queues ORDER BY name, cluster"
    )
    return [(cluster, msgspec.json.decode(spec, type=Queue)) for cluster, spec in rows]


async def write_cluster_queues(transaction: Transaction, cluster: str, queues: Iterable[Queue]) -> None:
    await transaction.run("DELETE FROM cluster_queues WHERE cluster = $1", cluster)
    await _CLUSTER_QUEUES.insert(transaction, [(queue.name, queue, cluster) for queue in queues])
