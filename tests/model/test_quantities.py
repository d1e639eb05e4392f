from decimal import Decimal
from math import ceil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import format_quantity, parse_quantity

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.mark.parametrize(
    ("resource", "value", "amount"),
    [
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", "+2", 2000),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("cpu", 1e-05, 1),
        ("cpu", "1E", 10**21),
        ("cpu", "1E3", 10**6),
        ("memory", "1.5Gi", 1536 * 2**20),
        ("memory", "100m", 1),
        ("memory", "129e6", 129_000_000),
        ("memory", "1k", 1000),
        ("memory", "9007199254740993", 2**53 + 1),
        ("nvidia.com/gpu", "-0", 0),
    ],
)
def test_a_quantity_is_exact_and_rounds_up(resource, value, amount):
    assert parse_quantity(resource, value, "field") == amount


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("16GB", "write 16G or 16Gi"),
        ("16 GiB", "write 16G or 16Gi"),
        ("1K", "write 1k or 1Ki"),
        ("-1", "negative"),
        ("1,5", "not a quantity"),
        ("\u0663", "not a quantity"),
        ("1\n", "not a quantity"),
        ("1e999999999", "not a quantity"),
        ("", "not a quantity"),
        (True, "not a quantity"),
        (None, "not a quantity"),
        ([1], "not a quantity"),
        (float("nan"), "not a quantity"),
        pytest.param(10**5000, "40 digits", id="huge"),
    ],
)
def test_a_bad_quantity_gets_advice(value, advice):
    parse_quantity("memory", 1, "so that 1 is cached, which True equals")
    with pytest.raises(InvalidInput, match=f"(?s)^requests.memory: .*{advice}"):
        parse_quantity("memory", value, "requests.memory")


@seeded
@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**20), st.integers(0, 40))
def test_a_formatted_amount_reads_back(resource, mantissa, shift):
    amount = mantissa << shift
    assert parse_quantity(resource, format_quantity(resource, amount), "") == amount


@seeded
@given(st.decimals(0, 10**6, places=6), st.sampled_from([("m", "0.001"), ("Ki", 1024), ("G", 10**9)]))
def test_it_agrees_with_decimal_arithmetic(number, unit):
    assert parse_quantity("memory", f"{number:f}{unit[0]}", "") == ceil(number * Decimal(unit[1]))


@seeded
@given(st.text("0123456789.+-eEiKkMmG _", max_size=8) | st.text() | st.floats())
def test_any_value_gives_an_amount_or_names_the_field(value):
    try:
        assert parse_quantity("cpu", value, "field") >= 0
    except InvalidInput as error:
        assert error.field == "field"
