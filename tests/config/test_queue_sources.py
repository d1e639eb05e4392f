"""A queue from the cluster that does not fit costs no other its place."""

import random

import pytest

from phalanx.config.queue_sources import all_queues
from phalanx.config.settings import Settings
from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.queues import Queue, QueueTree


def fits(queues):
    try:
        return bool(QueueTree(queues))
    except InvalidInput:
        return False


@pytest.mark.parametrize("seed", range(20))
def test_just_those_are_left_out_that_would_spoil_the_tree(seed):
    rng, names = random.Random(seed), ["default", *"abcdefghijk"]

    def amount():
        return rng.choice([None, {"cpu": rng.randint(0, 6)}])

    offered = [
        Queue(name, rng.choice([None, None, "missing", *names]), min=amount(), max=amount() or {})
        for name in rng.sample(names, len(names))
    ]

    tree, left_out = all_queues(Settings(), offered)

    kept = [queue for queue in offered if queue.name not in left_out]
    whole = QueueTree(kept)
    assert (tree.queues, tree.faults) == (whole.queues, left_out)
    assert all(
        (tree.min(name), tree.path(name)) == (whole.min(name), whole.path(name)) for name in tree.queues
    )
    assert not any(fits([*kept, queue]) for queue in offered if queue.name in left_out)
