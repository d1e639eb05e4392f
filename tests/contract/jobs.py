"""Short ways to write the jobs of these tests."""

import json

from google.protobuf import json_format

from phalanx import v1
from phalanx.config.settings import Limits
from phalanx.contract.decoding import decode_command


def role(**fields):
    return {"name": "w", "image": "busybox"} | fields


def templated(container=None, metadata=None, **spec):
    containers = [{"name": "main", "image": "busybox"} | (container or {})]
    return {"name": "w", "template": {"metadata": metadata, "spec": {"containers": containers} | spec}}


def job(*roles, **fields):
    return {"name": "train", "roles": list(roles or [role()])} | fields


def as_json(message):
    return json.dumps(message).encode()


def as_binary(message):
    return json_format.ParseDict(message, v1.Command()).SerializeToString(deterministic=True)


def decoded(message, **limits):
    return decode_command(message if isinstance(message, bytes) else as_json(message), Limits(**limits))


def submitted(*roles, **fields):
    return decoded({"submit": job(*roles, **fields)}).action


FULL_JOB = job(
    templated(
        {
            "ports": [{"containerPort": 8080}],
            "resources": {"requests": {"cpu": 0.5}, "limits": {"a.io/nic": 1}},
        },
        {"labels": {"app": "x"}},
        terminationGracePeriodSeconds=5,
    )
    | {"name": "launcher", "minAvailable": 1, "auxiliary": True},
    role(
        name="worker",
        replicas=8,
        onFailure="replace",
        command=["sleep", "30"],
        requests={"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": 1},
        nodeSelector={"zone": "a"},
        tolerations=[{"key": "gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}],
        env=[{"name": "NOTE", "value": "é漢 😀"}],
        envFrom=[{"secretRef": {"name": "token"}}],
        volumes=[{"name": "tmp", "emptyDir": {}}],
        volumeMounts=[{"name": "tmp", "mountPath": "/tmp"}],
    ),
    namespace="default",
    runId="2030-01-31",
    queue="vision",
    priority=-3,
    minAvailable=5,
    timeLimitSeconds=3600,
    preemptible=False,
    user="Zoë <z@example.com>",
    labels={"sweep": "lr", "example.com/trial": "7"},
    retries=2,
    startTimeoutSeconds=60,
    framework="pytorch",
    topology={"required": "zone", "preferred": ["rack", "row"]},
    dependsOn=["prepare", "download"],
    hold=True,
    deviceTypes=["h100", "a100"],
    preemptionPolicy="Never",
    notify=["chat"],
)
"""Sets every field."""
