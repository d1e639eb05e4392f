"""How a pod is doing, as real kubelets report it."""

import pytest

from phalanx.formats.kubernetes.sightings import sighting_of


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

    assert (seen.exit_code, seen.reason) == (137, "OOMKilled")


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


def test_a_container_that_never_started_has_no_exit_code():
    status = {"phase": "Failed", "containerStatuses": [ended(137, None, "ContainerStatusUnknown")]}

    assert sighting_of(pod(status)).exit_code is None


def test_a_failed_init_container_is_named_with_its_last_words():
    fetch = {"name": "fetch", "state": {"terminated": {"exitCode": 4, "reason": "Error", "message": "404\n"}}}
    status = {"initContainerStatuses": [fetch], "containerStatuses": [waiting("PodInitializing")]}

    seen = sighting_of(pod({"phase": "Failed"} | status))

    assert (seen.exit_code, seen.detail) == (4, "Error: container fetch: 404")


@pytest.mark.parametrize("now", [waiting("CrashLoopBackOff"), ended(9), {"state": {"running": {}}}])
def test_a_crash_loop_reads_the_same_at_each_of_its_steps(now):
    container = {"name": "main", "restartCount": 3, "lastState": ended(9)["state"]} | now

    seen = sighting_of(pod({"phase": "Running", "containerStatuses": [container]}))

    assert (
        seen.detail
        == "CrashLoopBackOff: container main: has crashed repeatedly, last with exit code 9 (Error)"
    )


def test_text_that_postgres_cannot_hold_is_made_safe():
    assert sighting_of(pod({"phase": "Failed", "message": "a\0b\ud800"})).message == "a\ufffdb?"
