"""Whatever a message holds, it is stored as a rejection or as a job that can be guarded and rendered."""

import copy
import json
from dataclasses import astuple

from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.config.settings import NotificationSettings, Settings, Webhook
from phalanx.contract.guards import check_submit
from phalanx.contract.rejections import rejection_of
from phalanx.contract.rendering import Launch, render_pod
from phalanx.contract.senders import ANYONE
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Rejection, Submit
from tests.contract.jobs import FULL_JOB, as_binary, as_json, decoded, job, templated

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
SETTINGS = Settings(notifications=NotificationSettings((Webhook("chat"),)))
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SELECTOR = {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}
CONTAINER = {
    "name": "init",
    "image": "busybox",
    "env": [{"name": "MASTER_PORT", "value": "1"}],
    "resources": {"requests": {"cpu": 1}, "limits": {"nvidia.com/gpu": 1}},
    "securityContext": {"privileged": False, "capabilities": {"add": []}, "windowsOptions": {}},
}
RICH_ROLE = templated(
    {"ports": [{"hostPort": 1, "protocol": "TCP"}]},
    {"annotations": {"a": "b"}},
    initContainers=[CONTAINER],
    ephemeralContainers=[],
    securityContext={"windowsOptions": {"hostProcess": False}, "capabilities": {}},
    affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [SELECTOR]}}},
    volumes=[{"name": "v", "hostPath": None, "ephemeral": {"volumeClaimTemplate": {"metadata": {}}}}],
    **dict.fromkeys(
        ["priorityClassName", "serviceAccount", "nodeName", "hostNetwork", "overhead", "resources"]
    ),
)
SEEDS = [{"submit": FULL_JOB | {"queue": "default"}}, {"submit": job(RICH_ROLE, framework="pytorch")}]
ODD_VALUES = [None, True, -1, 0.5, 10**30, "", "\0", "\ud800", "x", [], [None], [{}], {}, {"a": None}]
values = st.recursive(
    st.sampled_from(ODD_VALUES) | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(item, (*path, key))


def replaced(document, path, value):
    if not path:
        return value
    changed = copy.copy(document)
    changed[path[0]] = replaced(document[path[0]], path[1:], value)
    return changed


def assert_storable(value):
    """Returns whether a job came of it."""
    result = decoded(value)
    if not isinstance(result, Rejection) and isinstance(submit := result.action, Submit):
        try:
            check_submit(submit, SETTINGS, SETTINGS.queues, ANYONE)
        except InvalidInput as error:
            result = rejection_of(error, result)
        else:
            launch = Launch(1, submit.key, 1, submit.gang, submit.framework, "phalanx", "test")
            pods = [render_pod(launch, name, 0, 1, "n", each) for name, each in submit.templates.items()]
            stored = json.dumps([pods, submit.owner, submit.labels], ensure_ascii=False, allow_nan=False)
            assert b"\\u0000" not in stored.encode()
            return True
    if isinstance(result, Rejection):
        assert result.message
        assert all(len(part) < 1100 and b"\0" not in part.encode() for part in astuple(result))
    return False


def test_every_field_takes_every_odd_value():
    for seed in SEEDS:
        assert assert_storable(as_json(seed))
        for path in paths(seed):
            for value in ODD_VALUES:
                assert_storable(as_json(replaced(seed, path, value)))


@seeded
@given(st.sampled_from([(seed, path) for seed in SEEDS for path in paths(seed)]), values)
def test_any_field_takes_any_value(place, value):
    assert_storable(as_json(replaced(*place, value)))


@seeded
@given(st.sampled_from([b"", b"\n", b"{", b"\n{", b"\xff\xfe"]), st.binary())
def test_any_bytes_are_taken(start, rest):
    assert_storable(start + rest)


@seeded
@given(
    st.sampled_from([encoded(seed) for seed in SEEDS for encoded in (as_json, as_binary)]),
    st.integers(0, 2000),
    st.binary(min_size=1, max_size=2),
)
def test_a_damaged_message_is_taken(value, position, noise):
    position %= len(value)
    assert_storable(value[:position] + noise + value[position + len(noise) :])
    assert_storable(value[:position])
