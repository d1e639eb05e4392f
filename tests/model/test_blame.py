"""Whose fault an ending is, from the statuses that real kubelets write."""

import pytest

from phalanx.formats.kubernetes.sightings import sighting_of
from phalanx.model.jobs.gangs import Gang
from phalanx.model.life.blame import blame_for
from phalanx.model.life.records import Blame, JobRecord, Moment, PodRecord, PodState
from tests.rig import endings

DELETED_LATER = {"deletionTimestamp": "2099-01-01T00:00:00Z"}


def blame(status, lost_at=None, started_at=None, **metadata):
    job = JobRecord(1, "ml", "job", "default", "default", 0, 0, Gang((), 1), lost_at=lost_at)
    pod = PodRecord(1, 1, 1, "w", 0, PodState.RUNNING, (), placed_at=100, started_at=started_at)
    seen = sighting_of({"metadata": {"uid": "u"} | metadata, "spec": {"nodeName": "n"}, "status": status})
    return blame_for(job, pod, seen, Moment(1000))


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (endings.exited(0), Blame.NOBODY),
        (endings.exited(1), Blame.JOB),
        (endings.exited(255), Blame.JOB),
        (endings.exited(128, "StartError"), Blame.JOB),
        (endings.exited(137, "ContainerStatusUnknown") | {"reason": "Evicted"}, Blame.JOB),
        (endings.exited(143) | {"reason": "DeadlineExceeded"}, Blame.JOB),
        (endings.REBOOTED, Blame.CRASHED),
        (endings.exited(137) | {"reason": "Evicted"} | endings.disrupted(), Blame.CRASHED),
        (endings.exited(137) | endings.disrupted("DeletionByPodGC"), Blame.CRASHED),
        (endings.SAVED_AT_SHUTDOWN, Blame.TAKEN),
        (endings.exited(143) | endings.disrupted("PreemptionByScheduler"), Blame.TAKEN),
        (endings.refused("OutOfnvidia.com/gpu"), Blame.OVERTAKEN),
        (endings.refused("UnexpectedAdmissionError"), Blame.REFUSED),
        (endings.refused("SMTAlignmentError"), Blame.REFUSED),
        (endings.refused("ReasonOfTomorrow"), Blame.REFUSED),
        (endings.exited(137) | endings.refused("Evicted"), Blame.REFUSED),
        ({"phase": "Failed", "reason": "Evicted"}, Blame.REFUSED),
    ],
)
def test_a_status_says_whose_fault_it_is(status, expected):
    assert blame(status) is expected


def test_draining_a_pod_that_has_ended_does_not_change_its_outcome():
    drained = endings.disrupted("EvictionByEvictionAPI")

    assert blame(endings.exited(0) | drained, **DELETED_LATER) is Blame.NOBODY
    assert blame(endings.exited(1) | drained, **DELETED_LATER) is Blame.JOB


@pytest.mark.parametrize(("lost_at", "expected"), [(990, Blame.PEER), (300, Blame.JOB), (50, Blame.JOB)])
def test_only_a_pod_that_lately_ran_beside_a_lost_one_is_excused(lost_at, expected):
    assert blame(endings.exited(1), lost_at) is expected


@pytest.mark.parametrize(
    ("message", "started_at"),
    [("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.", None), ("", 110)],
)
def test_passing_its_own_disk_limit_is_the_jobs_fault_although_the_status_has_no_times(message, started_at):
    status = endings.exited(137, "ContainerStatusUnknown", startedAt=None, finishedAt=None)

    assert blame(status | {"reason": "Evicted", "message": message}, started_at=started_at) is Blame.JOB
