"""The pods that Kubernetes's own controllers would make for a workload."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from phalanx.formats.checking.typed import Part, child, typed
from phalanx.formats.kubernetes.native import controller_of
from phalanx.formats.kubernetes.pods import pod_shape
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.shapes import PodShape, Toleration
from phalanx.planner.manifests import Manifest, Metadata, Object

_SPEC_PATHS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("", "ReplicationController"): ("spec",),
    ("apps", "ReplicaSet"): ("spec",),
    ("apps", "Deployment"): ("spec",),
    ("apps", "StatefulSet"): ("spec",),
    ("apps", "DaemonSet"): ("spec",),
    ("batch", "Job"): ("spec",),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec"),
}
_DAEMONS_TOLERATE = [
    {"key": f"node.kubernetes.io/{trouble}", "operator": "Exists", "effect": "NoSchedule"}
    for trouble in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
]


@dataclass(frozen=True, slots=True)
class Workload:
    manifest: Manifest
    pods: list[Object] = field(default_factory=list)
    """Those that do not exist yet."""
    claims: list[Object] = field(default_factory=list)
    """The PersistentVolumeClaims that are made with them."""
    one_by_one: bool = False
    """Its controller makes a pod only once the one before it runs."""


class _Gate(Part):
    name: str


class _PodSpec(Part):
    containers: list[Object]
    scheduler_name: str = ""
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    termination_grace_period_seconds: int = 0
    scheduling_gates: list[_Gate] | None = None
    scheduling_group: dict[str, str] | None = None
    active_deadline_seconds: int = 0


class _Template(Part):
    spec: _PodSpec
    metadata: Metadata | None = None


class _Named(Part):
    metadata: Metadata
    spec: Object


class _Spec(Part):
    template: Object
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    pod_management_policy: str = ""
    volume_claim_templates: list[_Named] | None = None


class _Times(Part):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _ContainerStatus(Part):
    state: dict[str, _Times] | None = None


class _Condition(Part):
    type: str
    status: str


class _Status(Part):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None


def is_workload(manifest: Manifest) -> bool:
    return manifest.identity[:2] in _SPEC_PATHS or manifest.identity[:2] == ("", "Pod")


def has_pod_templates(value: object) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(has_pod_templates, value.values()))
    return isinstance(value, list) and any(map(has_pod_templates, value))


def checked_pod(raw: Object) -> Object:
    """A pod from a file, with all that the readers of live pods count on."""
    _check_template(raw, "")
    typed(raw.get("status", {}), _Status, "status")
    metadata = raw["metadata"]
    return raw | {"metadata": {"uid": f"{metadata['namespace']}/{metadata['name']}"} | metadata}


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def owner_of(pod: Object) -> tuple[str, str, str]:
    """The kind, namespace and name of the workload that a pod is of."""
    metadata = pod["metadata"]
    owner = controller_of(metadata)
    kind, name = owner.get("kind", "Pod"), owner.get("name", metadata["name"])
    if kind == "ReplicaSet" and (revision := (metadata.get("labels") or {}).get("pod-template-hash")):
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    return kind, metadata["namespace"], name


def expand(manifest: Manifest, existing: Sequence[Object], nodes: Sequence[Node], most: int) -> Workload:
    """`existing` are its live pods, which count toward its replicas."""
    if manifest.kind == "Pod":
        pod = checked_pod({key: value for key, value in manifest.raw.items() if key != "status"})
        pod["metadata"].pop("creationTimestamp", None)
        return Workload(manifest) if existing else Workload(manifest, [pod], list(_ephemeral_claims(pod)))
    path = _SPEC_PATHS[manifest.identity[:2]]
    inner, here = manifest.raw, ""
    for key in path:
        here = child(here, key)
        inner = typed(inner.get(key, {}), Object, here)
    spec = typed(inner, _Spec, here)
    shape = _check_template(spec.template, f"{here}.template")
    if manifest.kind == "DaemonSet":
        taken = {pod["spec"].get("nodeName") for pod in existing}
        hosts = [node.name for node in nodes if node.name not in taken and _runs_daemon(shape, node)]
        pods = [_on_node(_pod(manifest, spec, f"{manifest.name}-{host}"), host) for host in hosts]
    else:
        count, names = _count(manifest.kind, spec, here, most), {pod["metadata"]["name"] for pod in existing}
        free = [name for index in range(count) if (name := f"{manifest.name}-{index}") not in names]
        pods = [_pod(manifest, spec, name) for name in free[: max(0, count - len(existing))]]
    claims = [claim for pod in pods for claim in (*_ephemeral_claims(pod), *_own_claims(pod, spec))]
    in_order = manifest.kind == "StatefulSet" and spec.pod_management_policy != "Parallel"
    return Workload(manifest, pods, claims, in_order)


def _check_template(raw: Object, field: str) -> PodShape:
    if not typed(raw, _Template, field).spec.containers:
        raise InvalidInput(child(field, "spec.containers"), "needs at least one container")
    return pod_shape(raw["spec"], child(field, "spec"))


def _count(kind: str, spec: _Spec, here: str, most: int) -> int:
    is_job = kind in ("Job", "CronJob")
    name, count = ("parallelism", spec.parallelism) if is_job else ("replicas", spec.replicas)
    if is_job and spec.completions is not None and spec.completions < count:
        name, count = "completions", spec.completions
    if not 0 <= count <= most:
        raise InvalidInput(f"{here}.{name}", f"must be from 0 to {most}, which is limits.replicas")
    return 0 if spec.suspend else count


def _pod(manifest: Manifest, spec: _Spec, name: str) -> Object:
    written, namespace = spec.template.get("metadata", {}), manifest.namespace
    labels, pod_spec = dict(written.get("labels", {})), spec.template["spec"]
    if manifest.kind == "Job":
        labels |= dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), manifest.name)
    if own := [each.metadata.name for each in spec.volume_claim_templates or ()]:
        volumes = [volume for volume in pod_spec.get("volumes", ()) if volume["name"] not in own]
        volumes += [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in own]
        pod_spec = pod_spec | {"volumes": volumes}
    owner = {"apiVersion": manifest.versioned_kind[0], "kind": manifest.kind, "name": manifest.name}
    owner |= {"uid": manifest.title}
    metadata = {"name": name, "namespace": namespace, "uid": f"{namespace}/{manifest.kind}/{name}"}
    rest = {
        "labels": labels,
        "annotations": written.get("annotations", {}),
        "ownerReferences": [owner | {"controller": True}],
    }
    return {"metadata": metadata | rest, "spec": pod_spec}


def _runs_daemon(shape: PodShape, node: Node) -> bool:
    tolerations = (*shape.tolerations, *(Toleration(**each) for each in _DAEMONS_TOLERATE))
    hard = [taint for taint in node.taints if taint.effect != "PreferNoSchedule"]
    return shape.selects(node.name, dict(node.labels)) and all(
        any(toleration.tolerates(taint) for toleration in tolerations) for taint in hard
    )


def _on_node(pod: Object, node: str) -> Object:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    pinned = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    spec = pod["spec"]
    changes = {
        "affinity": spec.get("affinity", {}) | {"nodeAffinity": pinned},
        "tolerations": [*spec.get("tolerations", ()), *_DAEMONS_TOLERATE],
    }
    return pod | {"spec": spec | changes}


def _ephemeral_claims(pod: Object) -> Iterator[Object]:
    for volume in pod["spec"].get("volumes", ()):
        if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
            yield _claim(pod, f"{pod['metadata']['name']}-{volume['name']}", template.get("spec", {}))


def _own_claims(pod: Object, spec: _Spec) -> Iterator[Object]:
    for template in spec.volume_claim_templates or ():
        yield _claim(pod, f"{template.metadata.name}-{pod['metadata']['name']}", template.spec)


def _claim(pod: Object, name: str, spec: Object) -> Object:
    return {"metadata": {"name": name, "namespace": pod["metadata"]["namespace"]}, "spec": spec}
