"""A pool that is told of a job without its steady pods decides as one that is told all."""

from collections import Counter

import pytest
from msgspec.structs import replace

from phalanx.engine import Pool
from phalanx.model.errors import PodsUnread
from phalanx.model.jobs.gangs import NOT_STARTED, Presence
from phalanx.model.jobs.slots import Slots
from tests.engine import world
from tests.engine.builders import job, node, pool_of
from tests.engine.test_shortcuts import Twins
from tests.rig.depth import seeds


def skimmed(progress, known):
    steady = [pod for pod in progress.pods if pod.presence is Presence.ACTIVE and not pod.protected]
    unread = {pod for pod in steady[1:] if replace(pod, protected=True) in known.pods or pod in known.pods}
    others = tuple(pod for pod in progress.pods if pod not in unread)
    return replace(progress, pods=others, unread=Slots((pod.role, pod.index) for pod in unread))


def test_in_a_random_life_of_a_cluster(monkeypatch):
    seen = Counter()

    class OneSkims(Twins):
        def __init__(self, *arguments, **named):
            self._quick, self._plain = Pool(*arguments, **named), Pool(*arguments, **named)

        def put(self, each, progress=NOT_STARTED):
            self._plain.put(each, progress)
            try:
                self._quick.put(each, part := skimmed(progress, self._quick.progress(each.id)))
                seen["unread"] += len(part.unread)
            except PodsUnread:
                self._quick.put(each, progress)

    monkeypatch.setattr(world, "Pool", OneSkims)
    for seed in seeds(0, 30):
        lived = world.World(seed)
        for _ in range(40):
            lived.happen()
    assert seen["unread"] > 50


@pytest.mark.parametrize("news", ["job", "pod", "protection"])
def test_steady_pods_that_the_pool_has_otherwise_must_be_read(news):
    pool, three = pool_of(node("n", 8)), job(1, 3)
    pool.put(three)
    pool.schedule(0)
    first, second, third = (whole := pool.progress(1)).pods
    known = {"pod": (first, second), "protection": (first, second, replace(third, protected=True))}
    pool.put(three, before := replace(whole, pods=known.get(news, whole.pods)))

    with pytest.raises(PodsUnread):
        pool.put(replace(three, priority=int(news == "job")), skimmed(whole, whole))

    assert pool.progress(1).pods == before.pods
