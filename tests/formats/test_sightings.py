"""How a pod is doing, as real kubelets report it."""

import pytest

from phalanx.formats.sightings import sighting_of


def pod(status, **metadata):
    return {"metadata": {"uid": "u"} | metadata, "spec": {"nodeName": "n"}, "status": status}


def ended(code, at="2026-01-01T00:01:00Z", reason="Error"):
    return {"state": {"terminated": {"exitCode": code, "reason": reason, "finishedAt": at}}}


def waiting(reason):
    return {"state": {"waiting": {"reason": reason}}}


def test_the_exit_code_is_that_of_the_container_that_failed_first():
    status = {
        "phase": "Failed",
        "initContainerStatuses": [ended(143, "2026-01-01T00:01:00Z")],
        "containerStatuses": [ended(0), ended(137, reason="OOMKilled"), ended(1, "2026-01-01T00:02:00Z")],
    }

    seen = sighting_of(pod(status))

    assert (seen.exit_code, seen.reason, seen.disrupted) == (137, "OOMKilled", False)


def test_the_waiting_reason_is_that_of_the_container_in_the_way():
    status = {
        "initContainerStatuses": [waiting("ErrImagePull")],
        "containerStatuses": [waiting("PodInitializing")],
    }

    assert sighting_of(pod({"phase": "Pending"} | status)).reason == "ErrImagePull"


@pytest.mark.parametrize(("finished_at", "deleting"), [("00:00:59", False), ("00:01:05", True)])
def test_a_pod_that_ended_before_its_deletion_keeps_its_outcome(finished_at, deleting):
    status = {"phase": "Succeeded", "containerStatuses": [ended(0, f"2026-01-01T{finished_at}Z")]}

    seen = sighting_of(pod(status, deletionTimestamp="2026-01-01T00:01:30Z", deletionGracePeriodSeconds=30))

    assert seen.deleting is deleting


@pytest.mark.parametrize(
    ("status", "disrupted"),
    [
        ({"reason": "OutOfnvidia.com/gpu"}, True),
        ({"reason": "UnexpectedAdmissionError"}, True),
        ({"reason": "Evicted"}, True),
        (
            {
                "conditions": [{"type": "DisruptionTarget", "status": "True"}],
                "containerStatuses": [ended(137)],
            },
            True,
        ),
        ({"reason": "Evicted", "containerStatuses": [ended(137)]}, False),
        ({"reason": "DeadlineExceeded"}, False),
    ],
)
def test_only_a_failure_of_the_clusters_making_is_a_disruption(status, disrupted):
    assert sighting_of(pod({"phase": "Failed"} | status)).disrupted is disrupted


def test_text_that_postgres_cannot_hold_is_made_safe():
    assert sighting_of(pod({"phase": "Failed", "message": "a\0b\ud800"})).message == "a\ufffdb?"
