"""The job state machine, under random orders of everything that can happen to a job."""

import copy
import random
from collections import Counter

import pytest

from phalanx.binder.leasing import lease, review_evictions
from phalanx.binder.orders import Answer, Order, Result
from phalanx.binder.recording import record
from phalanx.model.jobs.gangs import Gang, OnFailure, Presence, Role
from phalanx.model.life import lifecycle, members, settling
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import JobRecord, JobState, Moment, PodState, Reason
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.life.timers import Work, owed
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.plans import Ground, Placement, Victim

SHAPE = PodShape((("pods", 1),))
ASKER = JobRecord(2, "ml", "asker", "default", "default", 9, 0, Gang((Role("w", 1, SHAPE),), 1))


class World:
    """One job, with a scheduler, a binder and a cluster that each act when the dice say so."""

    def __init__(self, rng):
        self.rng, self.now, self.orders, self.events, self.next_id = rng, 1000.0, [], [], 1
        self.exists = {}
        """The pods in the cluster, by id: whether their deletion has begun."""
        self.ended = set()
        """Pods that ended by themselves stay in the cluster, so a repeated create finds them."""
        roles = tuple(
            Role(name, rng.randint(1, 3), SHAPE, on_failure=rng.choice(list(OnFailure))) for name in "ab"
        )
        gang = Gang(roles, rng.randint(1, sum(role.replicas for role in roles)))
        self.job = JobRecord(
            1, "ml", "job", "default", "default", 0, self.now, gang, retries=rng.randint(0, 2)
        )
        self.job.start_timeout_seconds = 900
        self.job.restarts_whole = gang.min_available == gang.replicas and rng.random() < 0.7
        lifecycle.accept(self.job, self.at)

    @property
    def at(self):
        return Moment(self.now)

    def commit(self):
        job = self.job
        for pod in job.pods:
            if not pod.id:
                pod.id, self.next_id = self.next_id, self.next_id + 1
        settling.settle(job, self.at)
        self.events += job.events
        job.events, job.pods = [], [pod for pod in job.pods if pod.finished_at is None]

    def schedule(self):
        job, progress = self.job, engine_view(self.job)[1]
        active = {(pod.role, pod.index) for pod in progress.pods if pod.presence is Presence.ACTIVE}
        taken = progress.done | progress.absent | active
        free = [
            (role.name, n)
            for role in job.gang.roles
            for n in range(role.replicas)
            if (role.name, n) not in taken
        ]
        if not progress.blocked and len(free) + len(active) + len(job.done) >= job.gang.min_available:
            placements = [Placement(*slot, self.rng.choice("mn")) for slot in free]
            members.place(job, placements, PodState.PLACED, self.at, {"m": "", "n": ""})

    def evict(self):
        victims = [
            Victim(1, pod.role, pod.index, "n", Ground.PRIORITY)
            for pod in self.job.present
            if not pod.may_stay
        ]
        members.evict(self.job, victims, ASKER, self.at, self.now + 30)

    def claim(self):
        review_evictions(self.job, {ASKER.id: True}, self.at)
        if calls := lease(self.job, {ASKER.id: True}, self.at, 10, 100):
            self.orders.append(copy.deepcopy(Order(self.job, 0, calls)))

    def answer(self, troubled=True):
        """The calls take effect and are recorded, unless the binder has died or the claim is too old."""
        if not self.orders:
            return
        order = self.orders.pop(0)
        for call in order.calls:
            if call.pod.busy_until > self.now:
                call.answer = self._call(call, self.rng.random() if troubled else 1)
        if not troubled or self.rng.random() < 0.9:
            record(self.job, order, self.at)

    def _call(self, call, luck):
        key = call.pod.id
        if key in self.ended:
            return Answer(Result.DONE, f"uid-{key}")
        if call.work is Work.LOOK:
            return Answer(Result.DONE, f"uid-{key}") if key in self.exists else Answer(Result.ABSENT)
        if luck < 0.2 and call.work is Work.START and key not in self.exists:
            return Answer(Result.OVER_QUOTA if luck < 0.05 else Result.NOT_SENT, retry_seconds=1)
        if luck < 0.2 and call.work is Work.EVICT:
            return Answer(Result.NOT_SENT, retry_seconds=1)
        if call.work is Work.START:
            self.exists.setdefault(key, False)
        elif key in self.exists and call.work is not Work.HALT:
            self.exists[key] = True
        return Answer(Result.UNKNOWN, retry_seconds=1) if luck < 0.3 else Answer(Result.DONE, f"uid-{key}")

    def observe(self, phases=(Phase.RUNNING, Phase.RUNNING, Phase.SUCCEEDED, Phase.FAILED)):
        if pods := [pod for pod in self.job.pods if pod.id in self.exists]:
            pod = self.rng.choice(pods)
            deleting = self.exists[pod.id]
            seen = Sighting(f"uid-{pod.id}", "n", self.rng.choice(phases), deleting=deleting, gone=deleting)
            members.observe(self.job, pod, seen, self.at)
            if seen.ended:
                del self.exists[pod.id]
                self.ended |= set() if deleting else {pod.id}

    def reboot(self):
        if pods := [pod for pod in self.job.pods if self.exists.get(pod.id) is False]:
            pod = self.rng.choice(pods)
            members.observe(self.job, pod, Sighting(f"uid-{pod.id}", "n", Phase.FAILED, "Unknown"), self.at)
            del self.exists[pod.id]
            self.ended.add(pod.id)

    def cut_off(self):
        for pod in [pod for pod in self.job.pods if pod.node == "m"]:
            members.strand(self.job, pod, self.at, "silent", node_exists=True)

    def cancel(self):
        if not self.job.finished:
            lifecycle.finish(self.job, self.at, JobState.CANCELLED, Reason.CANCELLED, "")

    def wait(self):
        self.now += self.rng.choice([0.1, 2, 20])


def check(world):
    job = world.job
    assert max(Counter(pod.slot for pod in job.members).values(), default=0) <= 1
    assert not job.done & {pod.slot for pod in job.members}
    assert world.exists.keys() <= {pod.id for pod in job.pods}, "a pod exists that no row counts"
    assert job.due_at is not None or not any(owed(pod) for pod in job.pods)
    assert not job.members or job.state in (JobState.STARTING, JobState.RUNNING)
    if job.members and not any(pod.may_stay for pod in job.pods) and job.suspect_until is None:
        assert lifecycle.makes_minimum(job, job.present) or job.broken_since is not None
    assert not job.is_paused or all(pod.kept for pod in job.members), "a pod runs beside a gang that restarts"
    assert max(Counter(pod.slot for pod in job.present).values(), default=0) <= 1


@pytest.mark.parametrize("first_seed", range(0, 600, 200))
def test_no_order_of_events_breaks_a_gang_loses_a_pod_or_strands_the_job(first_seed):
    for seed in range(first_seed, first_seed + 200):
        world = World(rng := random.Random(seed))
        steps = [
            world.schedule,
            world.claim,
            world.answer,
            world.observe,
            world.wait,
            world.evict,
            world.cancel,
            world.reboot,
            world.cut_off,
        ]
        for step in rng.choices(steps, [10, 20, 20, 20, 10, 3, 0.5, 2, 2], k=60):
            step()
            world.commit()
            check(world)

        calm = [
            world.schedule,
            world.claim,
            lambda w=world: w.answer(False),
            lambda w=world: w.observe([Phase.SUCCEEDED]),
        ]
        for _ in range(200):
            for step in [*calm, world.wait] if world.job.live else ():
                step()
                world.commit()
                check(world)

        assert not world.job.live and not world.exists, seed
        assert [event.seq for event in world.events] == list(range(1, len(world.events) + 1))
        assert sum(event.type in ("succeeded", "failed", "cancelled") for event in world.events) == 1
        assert world.events[-1].state == world.job.state


def test_an_evicted_pod_that_exits_cleanly_has_not_succeeded():
    world = World(random.Random(1))
    for step in (world.schedule, world.claim, lambda: world.answer(False), world.evict, world.claim):
        step()
        world.commit()

    for pod in world.job.pods:
        members.observe(world.job, pod, Sighting(pod.uid, "n", Phase.SUCCEEDED, deleting=True), world.at)
    world.commit()

    job = world.job
    assert (job.state, job.reason, job.succeeded, job.retries_used) == (
        JobState.PENDING,
        Reason.EVICTED,
        0,
        0,
    )


def running_gang(replicas, on_failure=OnFailure.FAIL_JOB, *, minimum=None, restarts_whole=False):
    world = World(random.Random(1))
    world.job.gang = Gang((Role("w", replicas, SHAPE, on_failure=on_failure),), minimum or replicas)
    world.job.retries, world.job.restarts_whole = 0, restarts_whole
    return started(world)


def started(world):
    for step in (world.schedule, world.claim, lambda: world.answer(False)):
        step()
        world.commit()
    for index, pod in enumerate(world.job.pods):
        pod.node = f"n{index}"
        see(world, pod, Phase.RUNNING)
    return world


def see(world, pod, phase, **details):
    members.observe(world.job, pod, Sighting(f"uid-{pod.id}", "n", phase, **details), world.at)
    world.commit()


def test_replacements_that_never_run_do_not_turn_the_repair_clock_back():
    world = running_gang(3)
    lost_at = world.now

    for _ in range(3):
        see(world, world.job.pods[-1], Phase.FAILED, reason="OutOfcpu")
        world.now += 30
        world.commit()
        world.schedule()
        world.commit()
        assert (len(world.job.members), world.job.broken_since) == (3, lost_at)

    see(world, world.job.pods[-1], Phase.RUNNING)
    assert (world.job.broken_since, world.events[-1].type) == (None, "repaired")


def test_a_pod_that_fails_because_its_peer_was_evicted_does_not_fail_the_job():
    world = running_gang(2)
    first, second = world.job.pods
    world.evict()
    see(world, first, Phase.RUNNING, deleting=True)

    see(world, second, Phase.FAILED, exit_code=1)

    assert (world.job.state, world.job.reason) == (JobState.PENDING, Reason.EVICTED)


def test_replacing_a_failed_pod_does_not_turn_the_time_limits_clock_back():
    world = running_gang(1, OnFailure.REPLACE)
    world.job.time_limit_seconds = 60
    see(world, world.job.pods[0], Phase.FAILED, exit_code=1)
    world.schedule()
    world.now += 30
    world.commit()

    world.now += 30
    world.commit()

    assert (world.job.state, world.job.reason) == (JobState.FAILED, Reason.TIME_LIMIT)


def suspected_gang():
    world = running_gang(2, restarts_whole=True)
    first, second = world.job.pods
    see(world, first, Phase.FAILED, exit_code=1)
    assert world.job.suspect_until is not None
    return world, second


def test_an_eviction_while_its_peers_nodes_are_checked_does_not_fail_the_job():
    world, _ = suspected_gang()

    world.evict()
    world.commit()

    assert (world.job.state, world.job.reason) == (JobState.PENDING, Reason.EVICTED)


def test_a_peer_that_turns_out_to_have_been_deleted_excuses_the_failure():
    world, peer = suspected_gang()

    see(world, peer, Phase.PENDING, gone=True)

    assert (world.job.finished, world.job.attempt) == (False, 2)


def test_an_elastic_job_that_crashes_all_its_nodes_ends():
    world = running_gang(4, minimum=2)

    for _ in range(world.at.max_restarts + 1):
        assert not world.job.finished
        pods = started(world).job.members
        world.now += 100
        for pod in pods:
            see(world, pod, Phase.FAILED, reason="Evicted", disruption="TerminationByKubelet")
        world.now += 400
        world.commit()

    assert world.job.reason == Reason.RESTART_LIMIT


def half_evicted(**options):
    world = running_gang(2, **options)
    first, second = world.job.pods
    world.now += 100
    world.evict()
    see(world, first, Phase.FAILED, deleting=True, gone=True)
    world.now += 31
    world.claim()
    world.commit()
    return world, second


def test_a_spared_pod_that_fails_for_want_of_its_evicted_peer_does_not_fail_the_job():
    world, spared = half_evicted()

    see(world, spared, Phase.FAILED, exit_code=1)

    assert not world.job.finished


def test_a_gang_that_cannot_take_a_lone_replacement_restarts_after_half_an_eviction():
    world, spared = half_evicted(restarts_whole=True)

    assert (world.job.attempt, spared.is_leaving) == (2, True)


def test_a_pod_that_may_have_been_made_and_deleted_unseen_keeps_its_row():
    world = World(random.Random(1))
    for step in (world.schedule, world.claim, world.orders.clear, world.cancel):
        step()
        world.commit()
    rows = list(world.job.pods)
    world.now += 60

    world.claim()
    world.answer(False)
    settling.settle(world.job, world.at)

    assert rows and world.job.pods == rows and not world.job.live
    assert {(row.state, row.finished_at) for row in rows} == {(PodState.CANCELLED, world.now)}
