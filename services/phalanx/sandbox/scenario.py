"""Turns a simulator's scenario into a config file's keys and Kubernetes objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phalanx.adapters.kubernetes.client import Object
from phalanx.contract.requests import needs_limit
from phalanx.contract.values import plain
from phalanx.formats.checking.records import inside
from phalanx.formats.files.documents import MAX_DEPTH, read_document
from phalanx.formats.kubernetes.kubectl import as_kubectl_reads
from phalanx.model.clusters import DEFAULT_CLUSTER, cluster_of
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import GPU, PODS
from phalanx.sandbox.devices import GPU_CLASS, device_objects
from phalanx.sandbox.kubelets.nodes import well_known_labels
from phalanx.simulator.cluster import parse_cluster

FOREIGN_NAMESPACE = "foreign"
Objects = dict[str, Object]
"""By API path."""
_MOST_CLUSTERS = 8


@dataclass(frozen=True, slots=True)
class Scenario:
    config: dict[str, Any]
    objects: dict[str, Objects]
    """By cluster. The default one is first, if it has nodes or no other has."""


def read_scenario(path: Path) -> Scenario:
    document = read_document(path)
    with inside(str(path), ": "):
        cluster = parse_cluster(document)
        foreign_pods = plain(document.get("foreignPods") or [], MAX_DEPTH, "foreignPods")
        names = list(dict.fromkeys(node.cluster for node in cluster.nodes)) or [DEFAULT_CLUSTER]
        if len(names) > _MOST_CLUSTERS:
            raise InvalidInput(
                "nodes", f"are in {len(names)} clusters; a sandbox runs up to {_MOST_CLUSTERS}"
            )
    dra, label = cluster.dra_nodes, cluster.policy.device_type_label
    objects: dict[str, Objects] = {
        name: {} for name in sorted(names, key=lambda name: name != DEFAULT_CLUSTER)
    }
    for node in cluster.nodes:
        objects[node.cluster][f"/api/v1/nodes/{node.name}"] = _node(node, node.key in dra)
    for node in (each for each in cluster.nodes if each.key in dra):
        devices = device_objects(node, dict(node.labels).get(label, ""), FOREIGN_NAMESPACE)
        objects[node.cluster] |= GPU_CLASS | dict(devices)
    for index, (entry, key) in enumerate(zip(foreign_pods, cluster.foreign_nodes, strict=True)):
        pod = _foreign_pod(f"foreign-{index}", entry, key in dra)
        objects[cluster_of(key)][
            f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/foreign-{index}"
        ] = pod
    return Scenario(cluster.config_document, objects)


def _node(node: Node, dra: bool) -> Object:
    room = {PODS: "0"} | {
        name: format_quantity(name, amount) for name, amount in node.allocatable if not (dra and name == GPU)
    }
    return {
        "kind": "Node",
        "metadata": {"name": node.name, "labels": well_known_labels(node.name) | dict(node.labels)},
        "spec": {
            "taints": [{"key": each.key, "value": each.value, "effect": each.effect} for each in node.taints],
            "unschedulable": node.unschedulable,
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": "simulated"},
        },
    }


def _foreign_pod(name: str, entry: Object, dra: bool) -> Object:
    asked = {
        key: amount for key, amount in (entry.get("requests") or {}).items() if key not in (PODS, GPU * dra)
    }
    short_form = {
        "metadata": {"namespace": FOREIGN_NAMESPACE},
        "spec": {"containers": [{"resources": {"requests": asked}}]},
    }
    template: Object = as_kubectl_reads(entry.get("template")) or short_form
    spec: Object = (template.get("spec") or {}) | {"nodeName": str(entry["node"])}
    for key, prefix in (("containers", "main"), ("initContainers", "init")):
        spec[key] = [_container(f"{prefix}-{i}", each) for i, each in enumerate(spec.get(key) or ())]
    metadata = {"namespace": "default"} | (template.get("metadata") or {}) | {"name": name}
    return {"kind": "Pod", "metadata": metadata, "spec": spec}


def _container(name: str, written: Object) -> Object:
    """Adds what Kubernetes demands and a scenario may leave out."""
    resources = written.get("resources") or {}
    requests = resources.get("requests") or {}
    exact = {key: amount for key, amount in requests.items() if needs_limit(key)}
    limits = exact | (resources.get("limits") or {})
    return {"name": name, "image": "pause"} | written | {"resources": resources | {"limits": limits}}
