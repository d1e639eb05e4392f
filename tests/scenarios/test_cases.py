"""Every file in `cases` has a scenario and what to `expect` of it, by job name or glob pattern.

start      when its first pod starts, or `never`
finish     when it ends
evicted    how many pods it loses in all; a job that is not named loses none
grounds    on which grounds it loses them
runningAt  by time: how many of its pods run
nodes      the nodes on which its pods start
state      its last state
reason     its last reason code
mentions   text in its last message
"""

from pathlib import Path

import pytest

from phalanx.formats.files.documents import read_document
from tests.scenarios.replay import Replay

CASES = sorted(Path(__file__).with_name("cases").glob("*.yaml"))


def observe(replay, key, pattern, wanted):
    """What happened, in the form in which the case states it."""
    match key:
        case "start":
            return replay.starts(pattern), {wanted}
        case "finish":
            return {each.finished_at for each in replay.matching(pattern)}, {wanted}
        case "evicted":
            return len(replay.of(pattern, "evict")), wanted
        case "grounds":
            return {each.ground for each in replay.of(pattern, "evict")}, set(wanted)
        case "runningAt":
            return {job: replay.running_at(float(pattern), job) for job in wanted}, wanted
        case "nodes":
            return sorted(each.node for each in replay.of(pattern, "start")), sorted(wanted)
        case "state" | "reason":
            return {getattr(each, key) for each in replay.matching(pattern)}, {wanted}
        case "mentions":
            message = replay.jobs[pattern].message
            return wanted if wanted in message else message, wanted
    raise AssertionError(f"unknown expectation {key}")


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    case = read_document(path)
    replay = Replay(case["scenario"])
    for key, expectations in case["expect"].items():
        for pattern, wanted in expectations.items():
            found, expected = observe(replay, key, pattern, wanted)
            assert found == expected, f"{key} of {pattern}"
    assert len(replay.of("*", "evict")) == sum(case["expect"].get("evicted", {}).values())
    for outcome in replay.jobs.values():
        assert outcome.state != "pending" or (outcome.reason and outcome.message), outcome.job.name
