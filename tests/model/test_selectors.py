import pytest

from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, Selector
from phalanx.model.pods.shapes import Taint, Toleration

ZONE_A = Requirement("zone", Operator.IN, ("a",))


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [
        ("In", ("5", "x"), {"5", "x"}),
        ("NotIn", ("5", "x"), {None, "", "10", "-3"}),
        ("Exists", (), {"", "5", "10", "-3", "x"}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("5",), {"10"}),
        ("Lt", ("5",), {"-3"}),
        ("Gt", ("x",), set()),
        ("Gt", ("1", "2"), set()),
    ],
)
def test_each_operator_means_what_it_does_in_kubernetes(operator, values, matching):
    requirement = Requirement("key", Operator(operator), values)
    found = (None, "", "5", "10", "-3", "x")
    assert {each for each in found if requirement.matches({} if each is None else {"key": each})} == matching


def test_an_empty_selector_matches_everything_and_an_empty_node_term_nothing():
    assert Selector().matches({})
    assert not NodeTerm().matches("n", {"zone": "a"})


def test_a_node_term_needs_its_labels_and_its_name():
    term = NodeTerm((ZONE_A,), (Requirement("metadata.name", Operator.IN, ("n",)),))
    assert term.matches("n", {"zone": "a"})
    assert not term.matches("m", {"zone": "a", "metadata.name": "n"})
    assert not term.matches("n", {"zone": "b"})


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("team", "Exists"), True),
        (Toleration("team", value="x", effect="NoSchedule"), True),
        (Toleration("team"), False),
        (Toleration("team", "Exists", effect="NoExecute"), False),
        (Toleration("other", "Exists"), False),
    ],
)
def test_a_toleration_must_match_key_value_and_effect(toleration, tolerates):
    assert toleration.tolerates(Taint("team", "NoSchedule", "x")) is tolerates
