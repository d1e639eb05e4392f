"""Removes a finished job's pods and Service, once they have been kept long enough for their logs."""

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.kubernetes.pods import delete_pod
from phalanx.adapters.postgres.chores import Leftovers, claim_leftovers, leftovers_removed
from phalanx.adapters.postgres.database import Database
from phalanx.contract.rendering import service_name
from phalanx.runtime.clusters import InCluster

log = structlog.get_logger(__name__)

_BATCH = 100


async def remove_leftovers(
    service: InCluster, database: Database, client: Kubernetes, *, archives_logs: bool
) -> None:
    """One call at a time, so that it never competes with starting jobs."""
    while service.is_answered and (
        batch := await claim_leftovers(database, service.cluster, _BATCH, archives_logs)
    ):
        removed = [job.job_id for job in batch if await _remove(client, job)]
        await leftovers_removed(database, service.cluster, removed)


async def _remove(client: Kubernetes, job: Leftovers) -> bool:
    try:
        for name, uid in zip(job.pod_names, job.pod_uids, strict=True):
            await delete_pod(client, job.namespace, name, uid)
        if job.has_service:
            path = f"/api/v1/namespaces/{job.namespace}/services/{service_name(job.job_id, job.name)}"
            await client.request("DELETE", path)
    except Refused as refusal:
        if refusal.status != 404:
            log.warning("cannot clean up after a job", job_id=job.job_id, cause=str(refusal))
        # Without the right to, no retry would ever succeed, and the job could never be pruned.
        return refusal.status in (403, 404)
    return True
