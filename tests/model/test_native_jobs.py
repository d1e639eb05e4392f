"""Adoption's rules, on pods as the API server shows them."""

import random
from dataclasses import replace

import pytest

from phalanx.binder.leasing import lease
from phalanx.binder.orders import Answer, Order, Result
from phalanx.binder.recording import record
from phalanx.config.loading import parse_settings
from phalanx.config.native_terms import rules_of, terms_of
from phalanx.formats.kubernetes.native import native_pod
from phalanx.model.life import members, settling
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import Moment, PodState
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.native import adoption
from phalanx.model.native.admitting import Stake, verdicts
from phalanx.model.native.endings import ending_of
from phalanx.model.native.groups import GroupKey, Member, PodGroup, PriorityClass, SubgroupPolicy
from phalanx.model.native.network import Network
from phalanx.model.native.runs import SETTLING_SECONDS
from phalanx.model.scheduling.plans import Placement
from phalanx.model.scheduling.queues import Queue, QueueTree
from tests.engine import builders
from tests.rig.native import template

KEY = GroupKey("ns", "g", "scheduling.k8s.io/group-name")
AT = Moment(1000)


def unadmitted(stakes, tree, room, beyond_pool=False):
    found = verdicts(stakes, tree, room, beyond_pool=beyond_pool)
    return {key: verdict.refusal for key, verdict in found.items() if verdict.refusal}


def member(name, node=None, phase=Phase.PENDING, owner="job", **fields):
    raw = template("g", **fields)
    owners = [{"uid": owner, "controller": True}]
    raw["metadata"] |= {"name": name, "uid": name, "namespace": "ns", "ownerReferences": owners}
    return Member(native_pod(raw), Sighting(name, node, phase))


def terms(pods, group, classes=(), **config):
    return terms_of(
        KEY,
        group,
        [each.pod for each in pods],
        rules_of(parse_settings(config), (), dict(classes), Network()),
    )


class Group:
    def __init__(self, least, *pods, config=None, **spec):
        self.at, self.config = AT, config or {}
        self.spec, self.pods = PodGroup(KEY, least, **spec), {each.seen.uid: each for each in pods}
        self.job = adoption.adopt(1, KEY, self.pods, terms(pods, self.spec, **self.config), AT)

    def starts(self, cores, *others):
        """How many pods of each job the engine would start on one node of so many cores."""
        pool = builders.pool_of(builders.node("n", 1000 * cores))
        pool.put(*engine_view(self.job))
        for other in others:
            pool.put(other)
        return {each.job_id: len(each.pods) for each in pool.schedule(self.at.now).decisions}

    def see(self, *pods):
        self.pods |= {each.seen.uid: each for each in pods}
        self.job.pods = [row for row in self.job.pods if row.finished_at is None]
        live = [each for each in self.pods.values() if each.is_live]
        adoption.follow(self.job, self.pods, terms(live, self.spec, **self.config), self.at)
        settling.settle(self.job, self.at)

    def change(self, name, **sighting):
        self.see(self.pods[name]._replace(seen=replace(self.pods[name].seen, **sighting)))

    def place(self, state):
        slots = [Placement(row.role, row.index, "n") for row in self.job.pods]
        members.place(self.job, slots, state, self.at, {"n": ""})
        settling.settle(self.job, self.at)

    def wait(self, seconds):
        self.at = Moment(self.at.now + seconds)

    def answer_binds(self, answer):
        for number, row in enumerate(self.job.pods, 1):
            row.id = number
        calls = [replace(call, answer=answer) for call in lease(self.job, {}, self.at, 10, 100)]
        record(self.job, Order(self.job, 0, calls), self.at)
        settling.settle(self.job, self.at)


def test_sixty_pods_that_come_one_by_one_make_one_event_and_one_role():
    def pod(index):
        return member(f"p{index}", labels={"batch.kubernetes.io/job-completion-index": str(index)})

    group = Group(60, pod(0))
    for index in range(1, 60):
        assert group.job.blocked
        group.see(pod(index))

    assert [event.type for event in group.job.events] == ["accepted"]
    assert [(role.name, role.replicas) for role in group.job.gang.roles] == [("main", 60)]
    assert not group.job.blocked


@pytest.mark.parametrize(("owner", "blocked"), [("job", False), ("last night's job", True)])
def test_only_successes_of_the_same_run_count_toward_the_minimum(owner, blocked):
    group = Group(2, member("old", "n", Phase.SUCCEEDED, owner), member("new"))
    group.see()

    assert (group.job.blocked, group.job.succeeded) == (blocked, 0 if blocked else 1)


def test_a_pod_that_someone_else_binds_counts_where_it_is():
    group = Group(2, member("a"), member("b"))
    group.place(PodState.PLACED)

    group.change("a", node="elsewhere")

    assert [(row.node, row.state) for row in group.job.pods] == [("elsewhere", "starting"), ("n", "placed")]


def test_a_gang_that_starts_and_ends_unseen_has_run():
    group = Group(2, member("a"), member("b"))
    group.place(PodState.PLACED)

    group.see(member("a", "n", Phase.SUCCEEDED), member("b", "n", Phase.SUCCEEDED))

    assert [event.type for event in group.job.events] == ["accepted", "starting", "running"]


def test_a_hold_is_dropped_whole_when_one_of_its_pods_is_deleted():
    group = Group(2, member("a"), member("b"))
    group.place(PodState.HELD)

    group.change("a", deleting=True)

    assert engine_view(group.job)[1].pods == ()
    assert (group.job.reason, group.job.blocked) == ("WaitingForPods", True)


def test_a_gang_whose_volume_is_never_made_gives_up_its_room_and_backs_off():
    unbound = Answer(Result.NOT_SENT, message="waits for a claim", reason="VolumeNotReady")
    group = Group(2, member("a"), member("b"))
    group.place(PodState.PLACED)
    group.wait(599)
    group.answer_binds(unbound)
    assert (group.job.state, len(group.job.members)) == ("starting", 2)

    group.wait(1)
    group.answer_binds(unbound)

    job = group.job
    assert (job.state, job.reason, job.not_before) == ("pending", "VolumeNotReady", group.at.now + 10)
    assert [(row.state, row.node) for row in job.pods] == [("waiting", None)] * 2


@pytest.mark.parametrize("result", [Result.ABSENT, Result.REFUSED])
def test_a_gang_that_cannot_be_bound_is_placed_anew_at_once_and_then_after_growing_rests(result):
    group, rests = Group(2, member("a"), member("b")), []
    for _ in range(3):
        group.place(PodState.PLACED)
        group.answer_binds(Answer(result, message="no"))
        rests.append((group.job.not_before or group.at.now) - group.at.now)
        group.wait(60)
        group.see()

    assert rests == [0, 10, 20]


def test_a_hold_whose_dry_run_is_refused_is_given_up_whole_for_growing_rests():
    group, rests = Group(2, member("a"), member("b")), []
    job = group.job
    for number, row in enumerate(job.pods, 1):
        row.id = number
    for _ in range(3):
        job.hold_until = group.at.now + 30
        group.place(PodState.HELD)
        verdicts = [(job.pods[0], Answer(Result.REFUSED, message="no"))]
        record(job, Order(job, 0, [], job.pods[:1], verdicts), group.at)
        settling.settle(job, group.at)
        rests.append(((job.not_before or group.at.now) - group.at.now, len(job.resting), job.hold_until))
        group.wait(60)
        group.see()

    assert rests == [(0, 0, None), (10, 2, None), (20, 2, None)]


@pytest.mark.parametrize(("seconds", "state"), [(5, "failed"), (3600, "cancelled")])
def test_deleting_a_job_fails_it_only_soon_after_a_pod_failed(seconds, state):
    group = Group(1, member("a", "n", Phase.RUNNING), member("b", "n", Phase.RUNNING))
    failed = group.job.pods[0]
    group.change("a", phase=Phase.FAILED)
    group.wait(seconds)
    group.change("b", gone=True)

    assert ending_of(group.job, [failed], grouped=True, controlled=True).state == state


@pytest.mark.parametrize(
    ("end", "state", "wait_seconds"),
    [
        ({"phase": Phase.SUCCEEDED}, "succeeded", 2),
        ({"phase": Phase.FAILED}, "failed", 15),
        ({"gone": True}, "cancelled", 15),
    ],
)
def test_a_job_ends_as_its_pods_did_once_no_more_are_to_be_expected(end, state, wait_seconds):
    group = Group(1, member("a", "n", Phase.RUNNING))
    group.change("a", **end)

    ending = ending_of(group.job, (), grouped=True, controlled=True)

    assert (group.job.state, ending.state, ending.due_at) == ("running", state, AT.now + wait_seconds)
    assert ending_of(group.job, (), grouped=False, controlled=True).due_at == AT.now


@pytest.mark.parametrize("seed", range(20))
def test_every_pod_keeps_a_slot_of_its_own_in_a_role_of_its_shape(seed):
    chance = random.Random(seed)
    group = Group(3, member("first"))
    for step in range(80):
        live = [name for name, each in group.pods.items() if each.is_live]
        name, fresh = chance.choice(live or [""]), {"cpu": chance.choice((1, 2, 3))}
        move = chance.choice(("add", "add", "resize", "bind", "succeed", "delete")) if live else "add"
        if move == "add":
            group.see(member(f"p{step}", **fresh))
        elif move == "resize":
            group.see(member(name, **fresh)._replace(seen=group.pods[name].seen))
        elif move == "delete":
            group.change(name, gone=True)
        else:
            group.change(name, node="n", phase=Phase.RUNNING if move == "bind" else Phase.SUCCEEDED)
        job = group.job
        rows = [row for row in job.pods if row.finished_at is None]
        assert {row.uid for row in rows} == {name for name, each in group.pods.items() if each.is_live}
        assert len(job.done | {row.slot for row in rows}) == len(job.done) + len(rows)
        assert job.succeeded == sum(each.seen.phase is Phase.SUCCEEDED for each in group.pods.values())
        assert all(index < job.gang.role(role).replicas for role, index in job.done)
        for row in rows:
            assert job.gang.role(row.role).shape == group.pods[row.uid].pod.role.shape
            assert row.index < job.gang.role(row.role).replicas


def test_a_groups_class_outranks_its_pods_and_a_queue_may_refuse_it():
    pods = [member("a", priority=7, annotations={"volcano.sh/preemptable": "false"}), member("b", priority=3)]
    classes, limited = {"top": PriorityClass(50, may_preempt=False)}, [{"name": "ns", "maxPriority": 10}]

    own = terms(pods, PodGroup(KEY), classes, queues=limited)
    named = terms(pods, PodGroup(KEY, priority_class="top"), classes, queues=limited)

    assert (own.queue, own.priority, own.preemptible, own.may_preempt, own.obstacle) == (
        "ns",
        7,
        False,
        True,
        None,
    )
    assert (named.priority, named.may_preempt, named.obstacle[0]) == (10, False, "Forbidden")


def test_admission_counts_what_is_ahead_under_each_cap_and_in_the_queue():
    tree = QueueTree([Queue("org", max={"gpu": 8}), Queue("a", "org"), Queue("b", "org")])

    def group(name, queue, since, gpus, priority=0):
        return Stake(queue, priority, since, (("gpu", gpus),), GroupKey("ns", name, ""), admitted=False)

    stakes = [
        Stake("a", 0, 1, (("gpu", 4),)),
        group("fits", "b", 2, 3),
        group("behind", "a", 3, 2),
        group("never", "a", 4, 9),
        group("free", "default", 5, 10),
        group("backlog", "default", 6, 1),
        group("huge", "default", 7, 11),
        Stake("a", 0, 8, (("gpu", 4),)),
    ]
    room = {name: {"gpu": 10} for name in tree.queues}

    assert {key.name: cause[0] for key, cause in unadmitted(stakes, tree, room).items()} == {
        "behind": "QueueAtMax",
        "never": "ExceedsQueueMax",
        "backlog": "InsufficientResources",
        "huge": "TooLarge",
    }
    assert "urgent" not in [
        key.name for key in unadmitted([*stakes, group("urgent", "a", 9, 8, 1)], tree, room)
    ]


def after_one_success(owner, *new_pods):
    """A gang of three, of which one had succeeded and was deleted, and the others are being deleted."""
    group = Group(3, *(member(name, "n", Phase.RUNNING) for name in "abc"))
    group.change("a", phase=Phase.SUCCEEDED)
    del group.pods["a"]
    for name in "bc":
        group.change(name, deleting=True)
    for name in new_pods:
        pod, seen = member(name, owner=owner)
        group.see(Member(replace(pod, created_at=group.at.now), seen))
    return group


@pytest.mark.parametrize("owner", ["job", "another job"])
def test_a_gang_that_is_made_again_needs_all_its_pods(owner):
    assert after_one_success(owner, "x", "y").job.blocked

    job = after_one_success(owner, "x", "y", "z").job

    assert (job.blocked, job.done, job.succeeded) == (False, frozenset(), 0)


@pytest.mark.parametrize(("owner", "blocked"), [("job", False), ("another job", True)])
def test_a_success_that_was_only_tidied_away_counts_again_after_a_moment(owner, blocked):
    group = after_one_success(owner, "x", "y")

    group.wait(SETTLING_SECONDS)
    group.see()

    assert group.job.blocked is blocked


def test_a_success_does_not_count_once_its_index_is_run_again():
    index = {"labels": {"batch.kubernetes.io/job-completion-index": "0"}}

    group = Group(2, member("old", "n", Phase.SUCCEEDED, **index), member("new", **index))

    assert (group.job.blocked, group.job.succeeded) == (True, 0)


def test_a_lead_that_is_made_only_after_the_others_run_is_not_waited_for_again():
    def pod(name, task, *where):
        return member(name, *where, annotations={"volcano.sh/task-spec": task})

    group = Group(1, pod("l", "launcher", "n", Phase.RUNNING), pod("w", "worker", "n", Phase.RUNNING))
    assert group.job.gang.role("launcher").min_available == 1
    for name in "lw":
        group.change(name, deleting=True, gone=True)

    group.see(pod("w2", "worker"))

    assert group.job.gang.role("launcher").min_available == 0


def stake(name, queue, gpus, since=0, priority=0, **fields):
    return Stake(queue, priority, since, (("gpu", gpus),), GroupKey("ns", name, ""), **fields)


@pytest.mark.parametrize(
    ("other", "queue", "is_admitted"),
    [
        ({"queue": "a", "since": 9}, "a", False),
        ({"queue": "a", "priority": -1}, "a", True),
        ({"queue": "b", "priority": -1}, "a", False),
        ({"queue": "a", "is_hopeless": True}, "a", True),
        ({"queue": "a"}, "owner", True),
    ],
)
def test_an_admitted_group_holds_back_all_that_could_not_evict_it(other, queue, is_admitted):
    tree = QueueTree(
        [
            Queue("org", max={"gpu": 8}),
            Queue("a", "org"),
            Queue("b", "org"),
            Queue("owner", "org", min={"gpu": 4}),
        ]
    )
    stakes = [stake("other", gpus=8, **other), stake("new", queue, 4, 5, admitted=False)]

    assert (not unadmitted(stakes, tree, {name: {"gpu": 99} for name in tree.queues})) is is_admitted


def test_a_group_that_is_admitted_beyond_its_pool_holds_back_no_other():
    stakes = [stake("huge", "default", 11, admitted=False), stake("small", "default", 10, 1, admitted=False)]

    assert not unadmitted(stakes, QueueTree(), {"default": {"gpu": 10}}, beyond_pool=True)


RUNS = "n", Phase.RUNNING


def of_task(task, name, *where, **labels):
    return member(name, *where, labels={"volcano.sh/task-spec": task} | labels)


def test_room_is_kept_for_a_lost_pod_that_had_a_role_to_itself():
    group = Group(3, *(of_task("w", name, *RUNS, shard=name) for name in "abc"))

    group.change("c", phase=Phase.FAILED)
    group.see()

    assert group.starts(3, builders.job(2, 1, 1000)) == {}


def test_one_pod_of_a_leading_task_is_enough_however_its_pods_differ():
    assert Group(2, *(of_task("master", name, shard=name) for name in "abcdef")).starts(4) == {1: 4}


def test_a_subgroup_that_shrinks_to_its_size_is_whole():
    policy = SubgroupPolicy("s", 2, 1, label_keys=("part",))
    group = Group(2, *(of_task("w", name, *RUNS, part="0") for name in "abc"), subgroups=(policy,))

    group.change("c", gone=True)

    assert group.job.broken_since is None


def test_a_success_that_its_tasks_minimum_needs_is_not_forfeited():
    pods = of_task("prep", "p", *RUNS), of_task("w", "a", *RUNS)
    group = Group(2, *pods, task_minimums=(("prep", 1), ("w", 1)))
    group.change("p", phase=Phase.SUCCEEDED)
    for name in "pa":
        group.change(name, gone=True)

    group.see(of_task("w", "x"), of_task("w", "y"))

    assert group.starts(2) == {1: 2}


@pytest.mark.parametrize(("cores", "started"), [(3, {}), (5, {1: 4})])
def test_a_later_stage_starts_whole_beside_the_one_that_runs(cores, started):
    group = Group(0, of_task("a", "a", *RUNS), later=((("a", 1),), (("w", 4),)))

    group.see(*(of_task("w", name, shard=name) for name in "wxy"))
    assert group.starts(9) == {}
    group.see(of_task("w", "z", shard="z"))

    assert group.starts(cores) == started


LIMITED = {"queues": [{"name": "default", "maxTimeLimitSeconds": 3600, "limitNativeJobs": True}]}


def test_a_pods_own_deadline_is_not_enforced_on_its_whole_group():
    assert Group(1, member("a", activeDeadlineSeconds=100), config=LIMITED).job.time_limit_seconds == 3600


def test_a_queues_limit_does_not_catch_an_older_job_between_two_pods():
    group = Group(1, member("a", *RUNS), config=LIMITED)
    group.wait(7200)
    group.change("a", phase=Phase.SUCCEEDED)

    group.see(member("b"))

    assert not group.job.finished


def test_an_admitted_group_above_a_lowered_max_holds_back_no_other():
    stakes = [stake("large", "q", 8), stake("small", "q", 1, 5, admitted=False)]

    assert not unadmitted(stakes, QueueTree([Queue("q", max={"gpu": 4})]), {"q": {"gpu": 64}})
