import pytest

from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.queues import Queue, QueueTree


def test_the_default_queue_always_exists_and_can_be_configured():
    assert QueueTree().is_leaf("default")
    assert QueueTree([Queue("default", min={"cpu": 1})]).min("default") == {"cpu": 1}


def test_a_parent_with_no_min_has_the_sum_of_its_children():
    tree = QueueTree(
        [
            Queue("a", "team", min={"cpu": 1, "gpu": 2}),
            Queue("b", "team", min={"cpu": 3}),
            Queue("team", "org"),
            Queue("org", pool="gpu"),
        ]
    )
    assert tree.min("org") == {"cpu": 4, "gpu": 2}
    assert tree.path("a") == ("a", "team", "org")
    assert (tree.children("team"), tree.is_leaf("team")) == (["a", "b"], False)
    assert (tree.pool("a", "first"), tree.pool("default", "first")) == ("gpu", "first")


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ([Queue("a"), Queue("a")], '"a" is defined twice'),
        ([Queue("a", "b")], '"a" has the parent "b", which is not a queue'),
        ([Queue("a", "b"), Queue("b", "a")], "its own ancestor: a > b > a"),
        ([Queue("a", weight=0)], '"a" has the weight 0'),
        ([Queue("a"), Queue("b", "a", pool="p")], '"b" has a parent'),
        ([Queue("a", min={"cpu": 2}, max={"cpu": 1})], '"a" has a max of cpu below its min'),
        ([Queue("a", min={"cpu": 1}), Queue("b", "a", min={"cpu": 2})], '"a" has a smaller min of cpu'),
        ([Queue("a", max={"cpu": 1}), Queue("b", "a", min={"cpu": 2})], "below its children's min"),
    ],
)
def test_a_bad_tree_is_refused_with_the_queue_named(queues, message):
    with pytest.raises(InvalidInput, match=message):
        QueueTree(queues)
