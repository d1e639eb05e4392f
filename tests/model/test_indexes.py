import random

import pytest

from phalanx.model.errors import InvalidInput
from phalanx.model.jobs import indexes
from phalanx.model.scheduling.budgets import Period


def random_set(rng):
    spans = [
        (first := rng.randrange(60), first + rng.randrange(60), rng.randint(1, 9))
        for _ in range(rng.randint(1, 4))
    ]
    text = ",".join(f"{first}-{last}:{step}" for first, last, step in spans)
    return indexes.parse_indexes(text, ""), {
        n for first, last, step in spans for n in range(first, last + 1, step)
    }


def test_ranges_behave_as_the_sets_that_they_stand_for():
    rng = random.Random(1)
    for _ in range(2000):
        (one, ones), (other, others) = random_set(rng), random_set(rng)
        inside, outside = indexes.split(one, other)
        taken, rest = indexes.take(one, 5)

        assert list(indexes.in_order(inside)) == sorted(ones & others)
        assert list(indexes.in_order(outside)) == sorted(ones - others)
        assert (
            [*taken, *indexes.in_order(rest)]
            == list(indexes.in_order(indexes.joined(inside, outside)))
            == sorted(ones)
        )


def test_every_third_of_a_million_takes_a_few_ranges():
    inside, outside = indexes.split(*(indexes.parse_indexes(text, "") for text in ("0-999999", "0-999999:3")))

    assert (indexes.size_of(inside), indexes.size_of(outside), len(outside)) == (333_334, 666_666, 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0-9%2", "maxRunning"),
        ("", "not an index"),
        ("5-1", "upward"),
        ("1-5:0", "1 or more"),
        ("-1", "not an index"),
    ],
)
def test_a_slip_is_named(text, words):
    with pytest.raises(InvalidInput, match=words):
        indexes.parse_indexes(text, "indexes")


@pytest.mark.parametrize(
    ("period", "start", "days"), [("day", 1709164800, 1), ("week", 1708905600, 7), ("month", 1706745600, 29)]
)
def test_the_periods_around_a_leap_day(period, start, days):
    assert Period(period).around(1709164800 + 86399) == (start, start + days * 86400)
