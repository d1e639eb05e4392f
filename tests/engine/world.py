"""A random cluster that keeps its own books, drives a pool as the scheduler does, and checks each plan."""

import random
from collections import Counter

from msgspec.structs import replace

from phalanx.engine import Pool
from phalanx.model.jobs.gangs import NOT_STARTED, PlacedPod, Presence, Role, Topology
from phalanx.model.nodes.cluster import Surroundings
from phalanx.model.scheduling.plans import DropHold, Evict, Ground, Start
from phalanx.model.scheduling.policy import (
    Backfill,
    BackfillMode,
    BackfillOrder,
    FairShare,
    Policy,
    Preemption,
)
from phalanx.model.scheduling.queues import Queue, QueueTree
from tests.engine.builders import job, node, shape, without_leaving

ACTIVE, HELD, LEAVING = Presence.ACTIVE, Presence.HELD, Presence.LEAVING


class World:
    surroundings = Surroundings()

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.policy = Policy(
            check_invariants=True,
            preemption=Preemption(whole_gangs=rng.random() < 0.8, min_runtime_seconds=rng.choice([0, 0, 20])),
            backfill=Backfill(
                rng.choice(list(BackfillMode)), 50, 40, rng.choice(list(BackfillOrder)), rng.randint(1, 2)
            ),
            fair_share=FairShare(rng.choice([None, None, 100])),
        )
        mins = [{"gpu": rng.randint(0, 3)} for _ in range(3)]
        if seed % 2:
            # One team is guaranteed mostly cores, and another mostly GPUs.
            mins[::2] = {"cpu": rng.randint(6, 12), "gpu": 1}, {"cpu": rng.randint(0, 2), "gpu": 6}
        leaves = [
            Queue(name, parent, rng.randint(1, 3), least, rng.choice([{}, {}, {"gpu": 6}]))
            for name, parent, least in zip("abc", ("org", "org", None), mins, strict=True)
        ]
        self.policy, queues = self.adjusted(
            self.policy, [Queue("org", max=rng.choice([{}, {"cpu": 14}])), *leaves]
        )
        self.queues = QueueTree(queues)
        self.nodes, self.jobs, self.progress = {}, {}, {}
        self.now, self.serial, self.seen = 0, 0, Counter()
        self.pool = Pool(self.policy, self.queues)
        self.tell_surroundings()
        for _ in range(rng.randint(2, 4)):
            self.add_node()

    def adjusted(self, policy, queues):
        return policy, queues

    def tell_surroundings(self):
        self.pool.set_surroundings(self.surroundings)

    def new_node(self, name, gpus, zone):
        return node(name, 8, gpus, labels=(("zone", zone),))

    def new_shape(self):
        return shape(self.rng.randint(1, 3), self.rng.choice([0, 1, 1, 2]))

    def more_terms(self, roles):
        return {}

    def owner(self):
        return ""

    def charges(self, job_id, pod):
        return dict(self.jobs[job_id].gang.role(pod.role).shape.requests)

    def happen(self):
        """One event, then the engine's answer to it."""
        self.now += self.rng.choice([0, 1, 5, 25])
        for job_id, made in list(self.progress.items()):
            limit = self.jobs[job_id].time_limit_seconds
            if limit and made.started_at is not None and made.started_at + limit <= self.now:
                self.remove(job_id)
        events = [
            self.arrive,
            self.finish_pod,
            self.terminate,
            self.cancel,
            self.lose_node,
            self.add_node,
            self.restart,
        ]
        self.rng.choices(events, [10, 5, 4, 1, 1, 1, 1])[0]()
        self.settle(conflicts=0.1)

    def add_node(self):
        self.serial += 1
        name, zone = f"n{self.serial}", self.rng.choice("ab")
        added = self.new_node(name, self.rng.choice([0, 4, 4]), zone)
        self.nodes[added.key] = added
        self.pool.put_node(added)

    def lose_node(self):
        if self.nodes:
            self.pool.remove_node(name := self.nodes.pop(self.rng.choice(list(self.nodes))).key)
            for job_id, made in self.progress.items():
                kept = tuple(pod for pod in made.pods if pod.node != name or pod.presence is HELD)
                self.tell(job_id, replace(made, pods=kept))

    def arrive(self):
        rng, self.serial = self.rng, self.serial + 1
        roles = [
            Role(
                name,
                rng.randint(1, 3),
                self.new_shape(),
                rng.choice([0, 0, 1]),
            )
            for name in "xy"[: rng.choice([1, 1, 2])]
        ]
        self.jobs[self.serial] = job(
            self.serial,
            roles=roles,
            minimum=rng.randint(1, sum(role.replicas for role in roles)),
            queue=rng.choice("abc"),
            priority=rng.choice([0, 0, 5, 9]),
            limit=rng.choice([None, 100, 400]),
            preemptible=rng.random() < 0.9,
            topology=Topology("zone") if rng.random() < 0.15 else None,
            owner=self.owner(),
            **self.more_terms(roles),
        )
        self.tell(self.serial, NOT_STARTED)

    def finish_pod(self):
        if pods := self.pods(ACTIVE):
            job_id, pod = self.rng.choice(pods)
            made = self.progress[job_id]
            kept = tuple(each for each in made.pods if each is not pod)
            self.tell(job_id, replace(made, pods=kept, done=made.done | {(pod.role, pod.index)}))

    def terminate(self):
        for job_id, made in self.progress.items():
            self.tell(job_id, without_leaving(made))

    def cancel(self):
        if self.jobs:
            self.remove(self.rng.choice(list(self.jobs)))

    def remove(self, job_id):
        self.pool.remove(job_id)
        del self.jobs[job_id], self.progress[job_id]

    def restart(self):
        memory, self.pool = self.pool.memory(), Pool(self.policy, self.queues)
        for job_id, made in self.progress.items():
            self.tell(job_id, made)
        for each in self.nodes.values():
            self.pool.put_node(each)
        self.tell_surroundings()
        self.pool.recall(memory)

    def tell(self, job_id, progress):
        if not any(pod.presence is ACTIVE for pod in progress.pods):
            progress = replace(progress, started_at=None)
        self.progress[job_id] = progress
        self.pool.put(self.jobs[job_id], progress)

    def settle(self, conflicts=0):
        """Commit plans until the engine is at rest. A plan that conflicts is undone."""
        for _ in range(200):
            plan, before = self.pool.schedule(self.now), dict(self.progress)
            for decision in plan.decisions:
                self.apply(decision)
                self.seen[type(decision).__name__] += 1
            undone = plan.decisions and self.rng.random() < conflicts
            for job_id, made in (before if undone else self.progress).items():
                self.tell(job_id, made)
            if plan.wake_at != self.now and not undone:
                return
        raise AssertionError("the engine does not come to rest")

    def apply(self, decision):
        job_id = decision.job_id
        made = self.progress[job_id]
        if isinstance(decision, Start):
            slots = {(pod.role, pod.index) for pod in decision.pods}
            assert not slots & (
                made.done | {(pod.role, pod.index) for pod in made.pods if pod.presence is ACTIVE}
            )
            kept = [
                pod for pod in made.pods if pod.presence is not HELD or (pod.role, pod.index) not in slots
            ]
            new = [
                PlacedPod(pod.role, pod.index, pod.node, self.now, devices=pod.devices)
                for pod in decision.pods
            ]
            started_at = self.now if made.started_at is None else made.started_at
            self.progress[job_id] = replace(made, pods=(*kept, *new), started_at=started_at)
            assert self.is_whole(job_id), "law 1"
            self.check_room(ACTIVE, LEAVING)
        elif isinstance(decision, Evict):
            self.evict(decision)
        elif isinstance(decision, DropHold):
            self.progress[job_id] = replace(
                made, pods=tuple(pod for pod in made.pods if pod.presence is not HELD)
            )
        else:
            assert not self.is_whole(job_id)
            self.stop(job_id, {(pod.role, pod.index) for pod in made.pods})

    def evict(self, decision):
        asker = self.jobs[decision.job_id]
        for victim in decision.victims:
            loser = self.jobs[victim.job_id]
            assert loser.gang.preemptible
            if victim.ground not in (Ground.BACKFILL, Ground.CONSOLIDATE):
                assert (victim.ground is Ground.PRIORITY) == (loser.queue == asker.queue)
                assert loser.queue != asker.queue or loser.priority < asker.priority
            self.stop(loser.id, {(victim.role, victim.index)})
        for job_id in {victim.job_id for victim in decision.victims}:
            assert self.is_whole(job_id) or job_id not in dict(self.pods(ACTIVE)), "law 5"
        made = self.progress[asker.id]
        held = [
            PlacedPod(pod.role, pod.index, pod.node, self.now, HELD, devices=pod.devices)
            for pod in decision.pods
        ]
        self.progress[asker.id] = replace(made, pods=(*made.pods, *held), hold_until=decision.hold_until)
        self.check_room(ACTIVE, HELD)

    def stop(self, job_id, slots):
        made = self.progress[job_id]
        pods = [
            replace(pod, presence=LEAVING)
            if pod.presence is ACTIVE and (pod.role, pod.index) in slots
            else pod
            for pod in made.pods
        ]
        self.progress[job_id] = replace(made, pods=tuple(pods))

    def pods(self, *presences):
        return [
            (id_, pod)
            for id_, made in self.progress.items()
            for pod in made.pods
            if pod.presence in presences
        ]

    def is_whole(self, job_id):
        made, gang = self.progress[job_id], self.jobs[job_id].gang
        have = Counter(
            [pod.role for pod in made.pods if pod.presence is ACTIVE] + [role for role, _ in made.done]
        )
        return have.total() >= gang.min_available and all(
            have[role.name] >= role.min_available for role in gang.roles
        )

    def check_room(self, *presences):
        """Law 2, and each job with a topology in one zone."""
        used, zones = Counter(), {}
        for job_id, pod in self.pods(*presences):
            owner = self.jobs[job_id]
            for place in (pod.node, *self.queues.path(owner.queue)):
                used.update({(place, name): amount for name, amount in self.charges(job_id, pod).items()})
            if owner.gang.topology and pod.presence is ACTIVE:
                assert zones.setdefault(job_id, zone := dict(self.nodes[pod.node].labels)["zone"]) == zone
        for (place, resource), amount in used.items():
            if place in self.nodes:
                assert amount <= dict(self.nodes[place].allocatable).get(resource.partition("@")[0], 0), (
                    "law 2"
                )
            elif place in self.queues:
                assert amount <= self.queues.queues[place].max.get(resource, amount), "law 2"
