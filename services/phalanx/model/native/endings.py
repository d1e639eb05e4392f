"""When and how a native job ends. Its controller says nothing, so we go by how its last pods went."""

from collections.abc import Sequence
from dataclasses import dataclass

from phalanx.model.life import lifecycle, members
from phalanx.model.life.records import JobRecord, JobState, PodRecord, PodState, Reason
from phalanx.model.native.groups import NativeReason

_NEXT_POD_SECONDS = 2
_REPLACEMENT_SECONDS = 15
"""The Job controller replaces one failed pod after 10 s."""
_RETURN_SECONDS = 660
"""It waits up to 10 minutes when many fail together, as those of an evicted gang do."""


@dataclass(frozen=True, slots=True)
class Ending:
    state: JobState
    reason: str
    message: str
    due_at: float
    """Further pods that come before then carry the job on."""


def has_no_pods(job: JobRecord) -> bool:
    return all(pod.finished_at is not None for pod in job.pods)


def ending_of(job: JobRecord, earlier: Sequence[PodRecord], *, grouped: bool, controlled: bool) -> Ending:
    """`earlier` has the job's stored pod that ended last, and the one that failed last.

    Further pods can come only if it is `grouped`, and replacements only if they are `controlled`.
    """
    pods = sorted([*earlier, *job.pods], key=lambda pod: pod.finished_at or 0)
    last = pods[-1]
    failed = next((pod for pod in reversed(pods) if pod.state is PodState.FAILED and not pod.lost), None)
    if failed is not None and last.state is not PodState.SUCCEEDED and _is_long_before(failed, last):
        failed = None
    wait = _RETURN_SECONDS if last.reason in (Reason.EVICTED, Reason.REPAIR_TIMEOUT) else _REPLACEMENT_SECONDS
    verdict: tuple[JobState, str, str]
    if len(job.done) >= job.gang.replicas or (
        failed is None and last.state is PodState.SUCCEEDED and lifecycle.makes_minimum(job, ())
    ):
        wait = _NEXT_POD_SECONDS
        verdict = JobState.SUCCEEDED, Reason.COMPLETED, lifecycle.success_text(job)
    elif last.reason in (Reason.EVICTED, NativeReason.DISOWNED) and last.state is PodState.CANCELLED:
        verdict = JobState.CANCELLED, last.reason, f"pod {last.name}: {last.message}"
    elif failed is not None:
        verdict = (
            JobState.FAILED,
            Reason.POD_FAILED,
            members.failure_text(failed, ": ".join(filter(None, (failed.reason, failed.message)))),
        )
    elif last.reason == Reason.REPAIR_TIMEOUT:
        verdict = JobState.FAILED, last.reason, last.message
    else:
        verdict = JobState.CANCELLED, NativeReason.DELETED, "its pods were deleted"
    if not controlled:
        wait = _NEXT_POD_SECONDS
    return Ending(*verdict, (last.finished_at or 0) + (wait if grouped else 0))


def _is_long_before(failed: PodRecord, last: PodRecord) -> bool:
    """A controller that gives up deletes the other pods at once, so the job has outlived an older failure."""
    return (last.finished_at or 0) - (failed.finished_at or 0) > _RETURN_SECONDS
