from msgspec.structs import replace

from phalanx.model.jobs.gangs import Gang, Job
from phalanx.model.jobs.predictions import RunTimes

JOB = Job(1, "lab", "train", "default", 0, 0, Gang((), 0), owner="a")


def test_a_prediction_is_the_mean_of_the_owners_last_eight_runs_up_to_the_limit():
    times = RunTimes()
    for seconds in (1000, *[10] * 7, 90):
        times.record(JOB.namespace, JOB.owner, seconds)
    assert times.predict(JOB) == 20
    assert times.predict(replace(JOB, time_limit_seconds=15)) == 15


def test_other_owners_and_namespaces_tell_nothing():
    times = RunTimes()
    times.record(JOB.namespace, JOB.owner, 10)
    assert times.predict(replace(JOB, owner="b")) is times.predict(replace(JOB, namespace="x")) is None
