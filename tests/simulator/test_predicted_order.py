import pytest

from phalanx.simulator.clock import simulate
from phalanx.simulator.scenario import parse_scenario


def job(name, at, runtime, limit, cores=1, user=""):
    roles = [{"name": "w", "requests": {"cpu": cores}}]
    return {
        "name": name,
        "user": user,
        "submitAt": at,
        "runtime": runtime,
        "timeLimitSeconds": limit,
        "roles": roles,
    }


@pytest.mark.parametrize(("order", "starts"), [("shortest", (20, 60)), ("predicted", (25, 20))])
def test_an_owners_earlier_runs_order_the_backfill_and_the_head_keeps_its_time(order, starts):
    jobs = [
        job("long", 0, 200, 200),
        job("earlier", 0, 5, 90, user="quick"),
        job("too-long-a-limit", 12, 5, 500, user="quick"),
        job("filler", 6, 14, 14),
        job("head", 10, 10, 10, cores=2),
        job("honest", 11, 40, 40),
        job("padded", 13, 5, 90, user="quick"),
    ]
    nodes = [{"name": "n", "allocatable": {"cpu": 2}}]
    outcome = simulate(
        parse_scenario({"config": {"backfill": {"order": order}}, "nodes": nodes, "jobs": jobs})
    )
    started = {result.job.name: result.started_at for result in outcome.jobs}
    assert (started["honest"], started["padded"]) == starts
    assert (started["head"], started["too-long-a-limit"]) == (200, 210)
