import pytest

from phalanx.formats.kubernetes.devices.selectors import DeviceSelector
from phalanx.formats.kubernetes.devices.slices import slice_of

ATTRIBUTES = {"model": {"string": "h100"}, "cores": {"int": 132}, "driver": {"version": "1.10.0-rc.1"}}
DEVICE = {"name": "gpu-0", "attributes": ATTRIBUTES, "capacity": {"memory": {"value": "80Gi"}}}
SPEC = {"driver": "a.io", "pool": {"name": "n"}, "nodeName": "n", "devices": [DEVICE]}


def verdict(expression):
    written = expression.replace("ATTR", 'device.attributes["a.io"]').replace(
        "CAP", 'device.capacity["a.io"]'
    )
    selector = DeviceSelector(written)
    found = selector.verdict(slice_of({"metadata": {"name": "s"}, "spec": SPEC}).devices[0])
    return selector.problem or found


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('ATTR.model.upperAscii().startsWith("H1") && ATTR.cores > 100', True),
        ('CAP.memory.compareTo(quantity("81920Mi")) == 0', True),
        ('CAP.memory.isGreaterThan(quantity("86G"))', False),
        ('CAP.memory.sub(quantity("1Gi")).asInteger() == 79 * 1073741824', True),
        ('CAP.memory == quantity("80Gi")', True),
        ('ATTR.driver.isGreaterThan(semver("1.9.0")) && ATTR.driver.minor() == 10', True),
        ('ATTR.driver.isLessThan(semver("1.10.0"))', True),
        ('has(device.attributes["b.io"].model)', False),
        ('"b.io" in device.attributes', False),
        ('ATTR.?absent.orValue("none") == "none"', True),
        ('cel.bind(own, ATTR, own.model in ["a100", "h100"])', True),
    ],
)
def test_a_selector_means_what_it_does_to_kubernetes(expression, expected):
    assert verdict(expression) is expected


@pytest.mark.parametrize(
    ("expression", "words"),
    [("ATTR.absent == 1", "absent"), ("ATTR.cores", "not true or false"), ("ATTR.", "cannot be compiled")],
)
def test_a_selector_that_errs_names_the_cause(expression, words):
    assert words in verdict(expression)
