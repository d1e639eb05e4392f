"""A short slice of `make faults`, and proof on its evidence that each of the checker's checks can fail."""

import asyncio
import copy
import random
from dataclasses import replace

import pytest

from tests.faults import checker
from tests.faults.claims import ClaimWitness
from tests.faults.storm import run_storm
from tests.rig.installation import installed

# The first test also waits for the storm, in which each recovery may take minutes on a busy machine.
pytestmark = pytest.mark.timeout(900)

SLICE = {
    "intake: SIGKILL after a commit",
    "intake: SIGKILL after sending the outbox",
    "intake: offsets rewound",
    "scheduler: no answer to a commit",
    "scheduler: SIGKILL before a commit",
    "scheduler: SIGKILL after a commit",
    "binder: SIGKILL after creating a pod",
    "binder: SIGKILL after allocating a claim",
    "binder: no answer to a commit",
    "observer: SIGKILL before a commit",
    "observer: paused before writing Redis",
    "postgres: SIGKILL",
    "redis: flush",
    "pod writes: 500 after it took effect",
    "pod writes: time-out",
    "watches: EOF within a line",
    "watches: 410",
    "watches: 429",
    "messages: commands repeated",
    "node: deleted",
    "node: rebooted",
    "node: shut down, and its pods exit with 0",
    "node: refuses its pods",
    "node: cannot be read",
}


@pytest.fixture(scope="module")
def result(sandbox, tmp_path_factory):
    async def run():
        async with installed(sandbox, tmp_path_factory.mktemp("storm")) as phalanx:
            return await run_storm(phalanx, seed=1, only=SLICE, haste=2)

    return asyncio.run(run())


def test_a_storm_of_faults_breaks_no_law(result):
    assert result.violations == []
    assert result.injected.keys() == SLICE
    assert result.evidence.claims


def test_a_device_that_is_given_out_twice_is_noticed():
    witness, result = (
        ClaimWitness(),
        {"pool": "a", "device": "gpu-0", "consumedCapacity": {"memory": 50 * 2**30}},
    )
    for name in "ab":
        assert not witness.violations
        witness.see(
            {"metadata": {"name": name}, "status": {"allocation": {"devices": {"results": [result]}}}}, False
        )
    assert witness.violations


def first(rows, **wanted):
    return next(row for row in rows if wanted.items() <= row.items())


def lose_a_message(evidence):
    evidence.commands[0, 10**6] = {"requestId": "unheard", "cancel": {"name": "x"}}


def answer_twice(evidence):
    events = evidence.views["job_events"]
    events.append(next(event for event in events if event["request_id"]))


def ignore_junk(evidence):
    evidence.commands[0, 10**6] = None


def lose_a_job(evidence):
    evidence.views["jobs"].remove(first(evidence.views["jobs"], source="kafka", array_id=None))


def double_a_job(evidence):
    evidence.views["jobs"].append(first(evidence.views["jobs"], source="kafka", array_id=None))


def strand_a_job(evidence):
    first(evidence.views["jobs"], state="succeeded")["state"] = "starting"


def fail_a_sound_job(evidence):
    first(evidence.views["jobs"], state="succeeded", source="kafka").update(state="failed", reason="PodLost")


def succeed_without_pods(evidence):
    evidence.views["pods"].clear()


def overlook_a_native_gang(evidence):
    evidence.pods.append(replace(evidence.pods[0], gang="overlooked", slot=None, node=None))


def skip_an_event(evidence):
    events, job = evidence.views["job_events"], first(evidence.views["jobs"], state="succeeded")
    events.remove(first(events, job_id=job["job_id"], seq=2))


def change_a_job_in_silence(evidence):
    first(evidence.views["jobs"], state="succeeded")["attempt"] += 1


def publish_a_falsehood(evidence):
    evidence.published[0]["state"] = "elsewhere"


def publish_out_of_order(evidence):
    evidence.published.reverse()


def withhold_an_event(evidence):
    evidence.published = [each for each in evidence.published if each["id"] != evidence.published[0]["id"]]


def hide_a_pod(evidence):
    evidence.pods.append(replace(evidence.pods[0], name="stray", node="node-0"))


def call_a_failure_a_success(evidence):
    evidence.pods = [replace(pod, phase="Failed") for pod in evidence.pods]


def leave_a_pod(evidence):
    evidence.living.append(evidence.pods[0])


def leak_a_claim(evidence):
    evidence.claims["leaked"] = True


def keep_room(evidence):
    evidence.views["nodes"][0]["used"] = 1


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lose_a_message, "answers: unheard was sent 1 times and answered 0"),
        (answer_twice, "answers:"),
        (ignore_junk, "rejections:"),
        (lose_a_job, "jobs:"),
        (double_a_job, "jobs:"),
        (strand_a_job, "stuck:"),
        (fail_a_sound_job, "outcome:"),
        (succeed_without_pods, "outcome:"),
        (overlook_a_native_gang, "native: overlooked"),
        (skip_an_event, "history:"),
        (change_a_job_in_silence, "history:"),
        (publish_a_falsehood, "published:"),
        (publish_out_of_order, "order:"),
        (withhold_an_event, "unpublished:"),
        (hide_a_pod, "pods: stray"),
        (call_a_failure_a_success, "pods:"),
        (leave_a_pod, "left over:"),
        (keep_room, "left over:"),
        (leak_a_claim, "left over: the claim"),
    ],
)
def test_the_checker_notices(result, spoil, complaint):
    """Views have no order, and timing decides what is in them, so no spoiling may depend on either."""
    for seed in range(3):
        evidence = copy.deepcopy(result.evidence)
        for rows in (*evidence.views.values(), evidence.pods):
            random.Random(seed).shuffle(rows)
        spoil(evidence)

        found = checker.violations(evidence)
        assert any(each.startswith(complaint) for each in found), f"the storm itself had {result.violations}"
