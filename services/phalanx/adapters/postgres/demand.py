"""The jobs from Kafka that more nodes would help, and what their queues may still take."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from phalanx.adapters.postgres.reading import read_jobs
from phalanx.adapters.postgres.store import Store
from phalanx.model.life.records import JobRecord
from phalanx.model.pods.resources import Amount, from_thousandths
from phalanx.model.scheduling.plans import WaitReason


@dataclass(frozen=True, slots=True)
class Demand:
    jobs: Sequence[JobRecord] = ()
    """The first of each queue, then the second of each, and so on."""
    parents: dict[str, str | None] = field(default_factory=dict)
    headroom: dict[str, dict[str, Amount]] = field(default_factory=dict)
    """By queue, for the resources that have a max."""
    open_clusters: Sequence[str] = ()


async def is_first_binder(store: Store, worker_id: str, cluster: str) -> bool:
    """Of those that lately reached the cluster. Two may both think so for a moment.

    An entry that lacks a UID while others have one may be a second name for one of those, and has none.
    """
    statement = """SELECT FROM workers
                   WHERE service = 'binder' AND id < $1 AND clusters ? $2
                     AND last_seen > now() - interval '10 seconds'
                   UNION ALL SELECT FROM clusters WHERE uid IS NOT NULL HAVING NOT bool_or(name = $2)"""
    return not await store.database.rows(statement, f"binder-{worker_id}", cluster)


async def read_demand(store: Store, front: int, most: int) -> Demand:
    parents: dict[str, str | None] = {}
    headroom: dict[str, dict[str, Amount]] = {}
    async with store.database.transaction(snapshot=True) as transaction:
        statement = "SELECT name, parent, resource, max - used FROM queue_resources"
        for name, parent, resource, left in await transaction.rows(statement):
            parents[name] = parent
            if left is not None:
                headroom.setdefault(name, {})[resource] = from_thousandths(resource, int(left * 1000))
        positions = await transaction.rows(
            """SELECT job_id, position FROM waits
               WHERE queue = ANY($1) AND position <= $2 AND reason = ANY($3)
               ORDER BY position, job_id LIMIT $4""",
            *(list(parents), front, [reason.value for reason in WaitReason if reason.wants_nodes], most),
        )
        position_of = {job_id: position for job_id, position in positions}
        ending = "WHERE id = ANY($1) AND origin = '' AND NOT blocked AND state = 'pending'"
        jobs = await read_jobs(transaction, store.gangs, ending, list(position_of))
        open_clusters = await transaction.column("SELECT name FROM clusters WHERE state = 'open'")
    # No placeholder can stand for a claim, whose template is in its job's namespace.
    jobs = [job for job in jobs if not any(role.shape.device_claims for role in job.gang.roles)]
    return Demand(
        sorted(jobs, key=lambda job: (position_of[job.id], job.id)), parents, headroom, open_clusters
    )
