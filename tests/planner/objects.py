"""Kubernetes objects as they stand in files, and the command that reads them."""

from typer.testing import CliRunner

from phalanx.cli.app import app

VOLCANO = "scheduling.volcano.sh/v1beta1"
GROUP = "scheduling.k8s.io/group-name"


def invoke(*arguments, **options):
    return CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False, **options)


def manifest(api_version, kind, name, metadata=None, **parts):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name} | (metadata or {})} | parts


def node(name, cpu=4, labels=None, **spec):
    metadata = {"labels": {"kubernetes.io/hostname": name} | (labels or {})}
    return manifest(
        "v1", "Node", name, metadata, spec=spec, status={"allocatable": {"cpu": cpu, "pods": 110}}
    )


def template(cpu=1, group=None, labels=None, **spec):
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    metadata = {"labels": labels or {}, "annotations": {GROUP: group} if group else {}}
    return {"metadata": metadata, "spec": {"schedulerName": "phalanx", "containers": [container]} | spec}


def pod(name, cpu=1, metadata=None, **options):
    made = template(cpu, **options)
    return manifest("v1", "Pod", name, made["metadata"] | (metadata or {}), spec=made["spec"])


def running(name, on, cpu=1, **options):
    return pod(name, cpu, nodeName=on, **options) | {"status": {"phase": "Running"}}


def batch_job(name, pods, cpu=1, **options):
    spec = {"parallelism": pods, "template": template(cpu, restartPolicy="Never", **options)}
    return manifest("batch/v1", "Job", name, spec=spec)


def pod_group(name, least, **spec):
    return manifest(VOLCANO, "PodGroup", name, spec={"minMember": least} | spec)


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)
