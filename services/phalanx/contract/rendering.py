"""The Kubernetes objects that the binder creates for a job. The same arguments give the same object."""

from collections.abc import Mapping

from phalanx.contract.addresses import host_name, pod_name, service_name
from phalanx.contract.fields import Object
from phalanx.contract.launch import Launch
from phalanx.contract.launchers import launched
from phalanx.contract.variables import framework_variables, job_variables
from phalanx.formats.kubernetes.volumes import SELECTED_NODE
from phalanx.model.jobs.commands import Template
from phalanx.model.jobs.gangs import INDEX_LABEL, JOB_ID_LABEL, JOB_LABEL, ROLE_LABEL

__all__ = [
    "ATTEMPT_ANNOTATION",
    "INSTANCE_ANNOTATION",
    "PLACEMENT_ANNOTATION",
    "Launch",
    "pod_name",
    "render_pod",
    "render_service",
    "service_name",
]

PLACEMENT_ANNOTATION = "phalanx/placement"
INSTANCE_ANNOTATION = "phalanx/instance"
ATTEMPT_ANNOTATION = "phalanx/attempt"


def render_pod(
    launch: Launch, role: str, index: int, placement_id: int, node: str, template: Template
) -> Object:
    """`template` is one of `Submit.templates`. It is left as it was, and shares parts with the pod."""
    metadata = template.get("metadata", {})
    ours = {
        PLACEMENT_ANNOTATION: str(placement_id),
        INSTANCE_ANNOTATION: launch.instance,
        ATTEMPT_ANNOTATION: str(launch.attempt),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(launch.key.name, role, index, placement_id),
            "namespace": launch.key.namespace,
            "labels": metadata.get("labels", {})
            | _job_labels(launch)
            | {ROLE_LABEL: role, INDEX_LABEL: str(index)},
            "annotations": metadata.get("annotations", {}) | ours,
        },
        "spec": _spec(launch, role, index, node, template["spec"]),
    }


def render_service(launch: Launch) -> Object | None:
    """The headless Service that gives the job's pods their host names, if it needs one."""
    if launch.service is None:
        return None
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "name": launch.service,
            "namespace": launch.key.namespace,
            "labels": _job_labels(launch),
            "annotations": {INSTANCE_ANNOTATION: launch.instance},
        },
        # Peers look each other up while they start, before any of them is ready.
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": _job_labels(launch)},
    }


def _job_labels(launch: Launch) -> dict[str, str]:
    return {JOB_LABEL: launch.key.name, JOB_ID_LABEL: str(launch.job_id)}


def _spec(launch: Launch, role_name: str, index: int, node: str, written: Object) -> Object:
    role = launch.gang.role(role_name)
    spec: Object = written | {"nodeName": node, "schedulerName": launch.scheduler_name}
    if (launch.warn_seconds or 0) > role.grace_seconds:
        # The time from the signal to the kill. A deletion or an eviction names the role's own instead.
        spec["terminationGracePeriodSeconds"] = launch.warn_seconds
    if service := launch.service:
        spec |= {"hostname": host_name(role_name, index), "subdomain": service}
        if spec.get("hostNetwork"):
            # Otherwise the pod would ask the node's resolver, which does not know its peers.
            spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
    variables = job_variables(launch, role, index)
    for kind in ("containers", "initContainers"):
        if kind in spec:
            spec[kind] = [
                _with_variables(container, variables | framework_variables(launch, role, index, container))
                for container in spec[kind]
            ]
    if "volumes" in spec:
        spec["volumes"] = [_provisioned_on(node, volume) for volume in spec["volumes"]]
    return launched(launch, role, spec)


def _with_variables(container: Object, variables: Mapping[str, str]) -> Object:
    """Ours come first, so that the user's can refer to them as `$(NAME)`. On a clash the user's wins."""
    own = container.get("env", [])
    taken = {variable["name"] for variable in own}
    ours = [{"name": name, "value": value} for name, value in variables.items() if name not in taken]
    return container | {"env": ours + own}


def _provisioned_on(node: str, volume: Object) -> Object:
    """A `WaitForFirstConsumer` claim waits for this annotation, and an ephemeral one follows its pod."""
    if not volume.get("ephemeral"):
        return volume
    claim = volume["ephemeral"]["volumeClaimTemplate"]
    metadata = claim.get("metadata") or {}
    metadata = metadata | {"annotations": (metadata.get("annotations") or {}) | {SELECTED_NODE: node}}
    return volume | {
        "ephemeral": volume["ephemeral"] | {"volumeClaimTemplate": claim | {"metadata": metadata}}
    }
