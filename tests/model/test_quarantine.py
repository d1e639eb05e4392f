"""Which failures put a node in quarantine, and for how long."""

import pytest

from phalanx.model.jobs.gangs import Gang
from phalanx.model.life.quarantine import Quarantine, QuarantinePolicy, Strikes
from phalanx.model.life.records import Blame, JobRecord, Outcome

POLICY = QuarantinePolicy()


class Lab:
    def __init__(self):
        self.strikes, self.now = Strikes(), 10_000

    def saw(self, job_id, node, blame=Blame.JOB, image="", user="", gpu=True, detail="", **fields):
        job = JobRecord(job_id, "ml", "j", "", "", 0, 0, Gang((), 1), owner=user, **fields)
        job.outcomes = [Outcome(node, ("w", 0), blame, gpu, image or f"image-{job_id}", detail)]
        self.strikes.take(job, self.now)

    def bad(self):
        return [node for node, _ in self.strikes.bad_nodes(POLICY, self.now)]


@pytest.fixture
def lab():
    return Lab()


def test_three_unrelated_failures_in_a_row_make_a_bad_node(lab):
    for job in (1, 2):
        lab.saw(job, "a")
    assert lab.bad() == []
    lab.saw(3, "a")
    assert lab.bad() == ["a"]
    lab.now += 3601
    assert lab.bad() == []


@pytest.mark.parametrize(("gpu", "bad"), [(True, []), (False, ["a"])])
def test_a_success_clears_the_failures_that_it_speaks_for(lab, gpu, bad):
    lab.saw(1, "a")
    lab.saw(2, "a")
    lab.saw(9, "a", Blame.NOBODY, gpu=gpu)
    lab.saw(3, "a")
    assert lab.bad() == bad


def test_one_bad_image_or_job_blames_no_node(lab):
    for job in range(20):
        lab.saw(job, "a", image="broken", user=f"user-{job}")
        lab.saw(99, "ab"[job % 2], image=f"step-{job}")
    assert lab.bad() == []


def test_one_users_bad_sweep_of_a_good_image_blames_no_node(lab):
    lab.saw(99, "b", Blame.NOBODY, image="torch")
    for job in range(20):
        lab.saw(job, "a", image="torch", user="ada")
    assert lab.bad() == []
    for job in range(17, 20):
        lab.saw(job, "b", Blame.NOBODY, image="torch", user="ada")
    assert lab.bad() == ["a"]


@pytest.mark.parametrize(("reason", "bad"), [("UnexpectedAdmissionError", ["a"]), ("SysctlForbidden", [])])
def test_one_refusal_is_enough_if_it_would_meet_any_pod_and_the_pod_runs_elsewhere(lab, reason, bad):
    lab.saw(1, "a", Blame.REFUSED, detail=f"{reason}: no")
    assert lab.bad() == []
    lab.saw(1, "b", None)
    assert lab.bad() == bad


def test_a_dead_node_blames_neither_its_peers_nodes_nor_itself_once_for_each_job(lab):
    for job in (1, 2, 3):
        lab.saw(job, "alive", suspect_until=lab.now + 60)
    assert lab.bad() == []
    for job in (1, 2, 3):
        lab.saw(job, "dead", Blame.CRASHED, avoided=("alive", "dead"))
    lab.now += 100
    assert lab.bad() == []


def test_each_quarantine_is_twice_as_long_until_the_node_has_behaved_for_a_day():
    quarantine, lengths = Quarantine(), []
    for pause in (10**6, 5, 5, 86400):
        now = quarantine.until + pause
        quarantine = quarantine.followed(POLICY, now, "cause", "")
        lengths.append(quarantine.until - now)
    assert lengths == [300, 600, 1200, 300]


def test_never_all_nodes_are_in_quarantine():
    assert [POLICY.most_of(nodes) for nodes in (1, 2, 9, 100)] == [0, 1, 1, 20]
