"""Numbers and booleans in Kubernetes's own objects mean what they mean to kubectl."""

import pytest
from kubernetes_asyncio import client

from phalanx.config.settings import Limits
from phalanx.contract.submits import parse_submit
from phalanx.formats.files.documents import parse_document
from phalanx.formats.kubernetes import kubectl

JOB = """
name: job
roles:
  - name: w
    image: busybox
    command: [chmod, 0644, no]
    env: {mode: 0644}
    volumeMounts: [{name: keys, mountPath: /keys, subPath: 010, readOnly: yes}]
    volumes:
      - {name: keys, secret: {secretName: keys, defaultMode: MODE, items: [{key: a, path: a, mode: 0400}]}}
"""


@pytest.mark.parametrize("mode", ["0644", "0o644", "0x1A4", "420", "0b110100100"])
def test_a_mode_is_a_number_however_it_is_written_and_text_stays_text(mode):
    spec = parse_submit(parse_document(JOB.replace("MODE", mode), "job.yaml"), Limits()).templates["w"][
        "spec"
    ]

    (container,), secret = spec["containers"], spec["volumes"][0]["secret"]
    assert (secret["defaultMode"], secret["items"][0]["mode"]) == (0o644, 0o400)
    assert (container["volumeMounts"][0]["readOnly"], container["volumeMounts"][0]["subPath"]) == (
        True,
        "010",
    )
    assert (container["command"], container["env"][0]["value"]) == (["chmod", "0644", "no"], "0644")


def fields_of(model, kinds, seen):
    seen.add(model)
    for name, kind in getattr(client, model).openapi_types.items():
        inner = kind.removeprefix("list[").removesuffix("]")
        if kind in kinds:
            yield getattr(client, model).attribute_map[name]
        elif inner.startswith("V1") and inner not in seen and inner != "V1ObjectMeta":
            yield from fields_of(inner, kinds, seen)


def test_every_number_and_boolean_of_a_pod_is_known():
    assert set(fields_of("V1PodSpec", ("int", "list[int]"), set())) <= kubectl.NUMBERS
    assert set(fields_of("V1PodSpec", ("bool",), set())) <= kubectl.BOOLEANS
