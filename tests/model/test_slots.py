"""Sets of slots behave as plain sets do, and are stored in little room."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.adapters.postgres.mapping import to_json
from phalanx.adapters.postgres.reading import JOBS
from phalanx.model.jobs.slots import Slots

SETS = st.frozensets(st.tuples(st.sampled_from("ab"), st.integers(0, 12) | st.integers(60, 70)))


@settings(derandomize=True, deadline=None)
@given(SETS, SETS, st.integers(0, 72))
def test_they_agree_with_plain_sets(one, other, index):
    slots = Slots(one)

    assert (set(slots), len(slots), bool(slots)) == (one, len(one), bool(one))
    assert (slots.union(other), slots.difference(other)) == (Slots(one | other), Slots(one - other))
    assert (("a", index) in slots) == (("a", index) in one)
    assert slots.counts() == Counter(role for role, _ in one)
    assert slots.count_below("a", index) == sum(role == "a" and n < index for role, n in one)
    assert slots.first_gap("a") == min(n for n in range(99) if ("a", n) not in one)
    assert Slots.of_spans(slots.spans()) == slots


def test_a_run_of_indexes_is_stored_as_one_span_and_the_first_releases_pairs_are_read():
    done = Slots([*(("w", index) for index in range(100_000)), ("w", 100_001)])

    def read(text):
        return JOBS.read([text if field == "done" else None for field in JOBS.fields]).done

    assert to_json(done) == '[["w",0,99999],["w",100001]]'
    assert read(to_json(done)) == done
    assert set(read('[["w", 2], ["l", 0], ["w", 1]]')) == {("w", 1), ("w", 2), ("l", 0)}
