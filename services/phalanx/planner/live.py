"""Reads the live cluster, and Postgres where the config names it. Every request is a read."""

import asyncio
import time
from dataclasses import replace

from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused, connect
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.adapters.postgres.answers import read_memory
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.reading import read_jobs
from phalanx.adapters.postgres.registry import installation_id
from phalanx.adapters.postgres.windows import read_windows
from phalanx.config.clusters import home
from phalanx.config.settings import PostgresSettings, Settings
from phalanx.formats.kubernetes.owner_kinds import owner_kinds
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import InvalidInput, Unavailable
from phalanx.model.life.records import JobRecord
from phalanx.planner.manifests import Manifest
from phalanx.planner.snapshot import PATHS, Snapshot, Stored

_FRONT = 1000
_ESSENTIAL = ("Node", "Pod")


async def read_live(settings: Settings) -> Snapshot:
    snapshot = Snapshot(time.time(), is_live=True)
    owners = {(each.api_version, each.kind): each.path for each in owner_kinds(settings.adoption.owner_kinds)}
    paths = PATHS | {kind: path for kind, path in owners.items() if kind[0]}
    cluster, way = home(settings)
    async with connect(way) as client:
        listed = await asyncio.gather(
            *(_list(client, kind[0], kind[1], path) for kind, path in paths.items()), return_exceptions=True
        )
    for (_, kind), found in zip(paths, listed, strict=True):
        if isinstance(found, Refused) and kind in _ESSENTIAL:
            raise InvalidInput("kubernetes.kubeconfig", f"cannot list every {kind}: {found.message}")
        if isinstance(found, Refused):
            if found.status != 404:
                snapshot.note(f"no {kind} is taken into account, since listing them was refused")
        elif isinstance(found, BaseException):
            raise found
        else:
            snapshot.add(found)
    if settings.postgres.url != PostgresSettings().url:
        try:
            snapshot.stored = await _read_stored(settings)
            for job in snapshot.stored.jobs:
                _seen_from(cluster, job)
        except Unavailable as outage:
            snapshot.note(
                "the jobs in Postgres are not taken into account; that takes a login that may read "
                f"the tables, and not only the views ({outage})"
            )
    return snapshot


def _seen_from(cluster: str, job: JobRecord) -> None:
    """A plan has one cluster's nodes, and calls that the default one. Others' pods count in queues."""
    swapped = {DEFAULT_CLUSTER: cluster, cluster: DEFAULT_CLUSTER}
    job.cluster = swapped.get(job.cluster, job.cluster)
    job.gang = replace(job.gang, clusters=tuple(swapped.get(name, name) for name in job.gang.clusters))


async def _list(client: Kubernetes, api_version: str, kind: str, path: str) -> list[Manifest]:
    def manifest(raw: Object) -> Manifest:
        metadata = raw["metadata"]
        metadata.pop("managedFields", None)
        whole = raw | {"apiVersion": api_version, "kind": kind}
        return Manifest(kind, metadata.get("namespace", ""), metadata["name"], whole, "the cluster")

    return (await list_all(client, path, manifest))[0]


async def _read_stored(settings: Settings) -> Stored:
    """Of the jobs from Kafka that only wait, those at the front of their queues."""
    database = Database(settings.postgres, writes=False)
    try:
        instance = await installation_id(database)
        async with database.transaction(snapshot=True) as transaction:
            ending = """WHERE live AND tasks = 'null' AND (state <> 'pending' OR origin <> '' OR id IN (
                            SELECT job_id FROM pods WHERE finished_at IS NULL
                            UNION ALL SELECT job_id FROM waits WHERE position <= $1
                            UNION ALL (SELECT job_id FROM waits WHERE position IS NULL LIMIT $1)))
                        ORDER BY id"""
            jobs = await read_jobs(transaction, Gangs(), ending, _FRONT)
            memories = {pool.name: await read_memory(transaction, pool.name) for pool in settings.pools}
            windows = await read_windows(transaction)
    finally:
        await database.close()
    return Stored(instance, jobs, {pool: memory for pool, memory in memories.items() if memory}, windows)
