"""The laws with users' caps and shares, budgets, windows and the order `smallest`."""

from collections import Counter
from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

from phalanx.model.scheduling.budgets import Period, QueueBudget
from phalanx.model.scheduling.plans import Start, Vacate
from phalanx.model.scheduling.policy import Order, OrderBy, WindowPolicy
from phalanx.model.scheduling.queues import PerUser, Queue
from phalanx.model.scheduling.windows import Window
from tests.engine.builders import answers, job, node, pool_of
from tests.engine.test_laws import calm
from tests.engine.test_shortcuts import assert_full_turns_find_nothing, assert_twins_agree
from tests.engine.world import ACTIVE, LEAVING, World
from tests.rig.depth import seeds

BUDGET_SECONDS = 2500


class Lab(World):
    def adjusted(self, policy, queues):
        rng = self.rng
        order = Order(rng.choice(list(OrderBy)), rng.choice([30, 1000]))
        shares = changed(policy.fair_share, users=rng.random() < 0.5)
        self.windows = [
            Window(f"w{n}", (("zone", rng.choice("ab")),), start, start + rng.choice([20, 150]), queues)
            for n, queues in enumerate(rng.sample([(), ("org",), ("c",)], rng.randint(0, 2)))
            for start in [rng.randrange(250)]
        ]
        limits = [None, PerUser({"gpu": 3}), PerUser({}, 2)]
        budget = QueueBudget({"cpu": BUDGET_SECONDS / 3600}, Period.DAY) if rng.random() < 0.4 else None
        queues = [changed(queue, per_user=rng.choice(limits)) for queue in queues]
        policy = changed(policy, order=order, fair_share=shares, windows=WindowPolicy(20))
        return policy, [changed(queue, budget=budget) if queue.name == "org" else queue for queue in queues]

    def owner(self):
        return self.rng.choice(["", "ann", "bob"])

    def settle(self, conflicts=0):
        self.pool.set_windows(self.windows)
        super().settle(conflicts)

    def apply(self, decision):
        own = self.jobs[decision.job_id]
        path = self.queues.path(own.queue)
        if isinstance(decision, Vacate):
            (window,) = (each for each in self.windows if each.name == decision.window)
            assert window.start <= self.now < window.end and not window.is_for(path) and own.gang.preemptible
            assert any(self.is_in(window, victim.node) for victim in decision.victims), "a useless eviction"
            self.stop(own.id, {(victim.role, victim.index) for victim in decision.victims})
            assert self.is_whole(own.id) or own.id not in dict(self.pods(ACTIVE)), "law 5"
            return
        was_running = own.id in dict(self.pods(ACTIVE))
        super().apply(decision)
        if isinstance(decision, Start):
            self.check_windows(own, decision.pods, path)
            self.check_users(own, path)
            if "org" in path and self.queues.queues["org"].budget and not was_running:
                assert own.time_limit_seconds, "it spends a budget, and has no limit"

    def is_in(self, window, name):
        return name in self.nodes and set(window.node_selector) <= set(self.nodes[name].labels)

    def check_windows(self, own, pods, path):
        for window in self.windows:
            if (
                self.now < window.end
                and not window.is_for(path)
                and any(self.is_in(window, pod.node) for pod in pods)
            ):
                if own.time_limit_seconds:
                    assert self.progress[own.id].started_at + own.time_limit_seconds <= window.start
                else:
                    assert own.gang.preemptible and self.now < window.start - 20

    def check_users(self, own, path):
        for name in (name for name in path if self.queues.queues[name].per_user):
            limits = self.queues.queues[name].per_user
            pods = [
                (job_id, pod)
                for job_id, pod in self.pods(ACTIVE, LEAVING)
                if self.jobs[job_id].owner == own.owner and name in self.queues.path(self.jobs[job_id].queue)
            ]
            running = {job_id for job_id, pod in pods if pod.presence is ACTIVE}
            assert sum(self.charges(*each).get("gpu", 0) for each in pods) <= limits.max.get("gpu", 99)
            assert len(running) <= (limits.max_running_jobs or 99)


def test_the_laws_hold_and_every_wait_has_a_reason():
    seen = Counter()
    for seed in seeds(0, 120):
        lived = Lab(seed)
        for _ in range(40):
            lived.happen()
            told = [each.wait for each in answers(lived.pool, lived.now).values() if each.wait]
            seen.update(str(wait.reason) for wait in told)
        calm(lived)
        told = [each.wait for each in answers(lived.pool, lived.now).values() if each.wait]
        assert not any("waits for its turn" in wait.message for wait in told), f"law 7, seed {seed}"
        seen += lived.seen
    assert min(seen[name] for name in ("Vacate", "Evict", "Window", "UserAtMax", "OverBudget")) > 5, seen


@pytest.mark.parametrize("seed", seeds(100, 30))
def test_shortcuts_change_nothing(monkeypatch, seed):
    assert_twins_agree(monkeypatch, Lab, seed, 50)


@pytest.mark.parametrize("seed", seeds(200, 30))
def test_when_a_cycle_ends_full_turns_find_nothing_to_do(seed):
    assert_full_turns_find_nothing(Lab(seed), 40)


def running(*others, queues=()):
    pool = pool_of(node("n", 4), queues=queues)
    for each in (job(1, cpu=2, limit=100), *others):
        pool.put(each)
    pool.schedule(0)
    return pool


def test_a_longer_limit_may_not_delay_a_promised_start():
    pool = running(job(2, cpu=1, limit=300), job(3, cpu=4))

    assert pool.objection_to_limit(1, 300, 10) is None
    assert "promised start of ns/j3" in pool.objection_to_limit(1, 301, 10).message
    assert answers(pool, 10)[3].promised_start == 300


def test_a_longer_limit_may_not_reach_into_a_window():
    pool = running()
    pool.set_windows([Window("repair", (), 200, 300)])

    assert pool.objection_to_limit(1, 200, 10) is None
    assert '"repair"' in pool.objection_to_limit(1, 201, 10).message


def test_a_longer_limit_must_fit_the_budget():
    pool = running(queues=[Queue("default", budget=QueueBudget({"cpu": 1}))])

    assert pool.objection_to_limit(1, 1800, 10) is None
    assert pool.objection_to_limit(1, 1801, 10).reason == "OverBudget"


def test_a_job_that_waits_for_a_window_is_told_which():
    pool = pool_of(node("n", 4))
    pool.set_windows([Window("repair", (), 200, 300)])
    pool.put(replace(job(1), time_limit_seconds=500))
    pool.schedule(0)

    (answer,) = answers(pool).values()
    assert (answer.wait.reason, answer.promised_start) == (
        "Window",
        300,
    ) and '"repair"' in answer.wait.message
