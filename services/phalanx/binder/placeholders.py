"""The pods that stand for a waiting job before autoscalers.

They are made from its shapes and never from its templates, so they hold no image, command or environment.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import ceil

import msgspec

from phalanx.adapters.kubernetes.client import Object
from phalanx.formats.kubernetes.constraints import requirements_json
from phalanx.model.jobs.gangs import JOB_ID_LABEL, Job, Role
from phalanx.model.nodes.cluster import Claim
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import PODS, is_device
from phalanx.model.pods.selectors import NodeTerm, Selector
from phalanx.model.pods.shapes import PodShape, PodTerm, Spread

PLACEHOLDER_LABEL = "phalanx/placeholder"
"""Its value is the installation's id."""
SCHEDULER_NAME = "phalanx-placeholder"
"""No scheduler answers to it, so none binds such a pod."""
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HARMLESS = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


@dataclass(frozen=True, slots=True)
class Setting:
    """What a job's placeholders depend on besides the job."""

    instance: str
    namespace: str
    pool_selector: Mapping[str, str]
    claims: Mapping[str, Claim]
    device_type_label: str


def placeholders(job: Job, role: Role, count: int, setting: Setting) -> Iterator[Object]:
    """A name stands for one content, so any binder may repeat a create, and a change replaces the pod."""
    labels = job.pod_labels(role) | {PLACEHOLDER_LABEL: setting.instance}
    spec = _spec(job, role.shape, setting)
    digest = hashlib.sha256(msgspec.json.encode([labels, spec], order="sorted")).hexdigest()[:10]
    for index in range(count):
        metadata = {"name": f"{job.name}-{digest}-{index}", "namespace": setting.namespace, "labels": labels}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _spec(job: Job, shape: PodShape, setting: Setting) -> Object:
    amounts = {name: format_quantity(name, ceil(amount)) for name, amount in shape.requests if name != PODS}
    is_typed = job.gang.device_types and any(map(is_device, amounts))
    of_type = {setting.device_type_label: job.gang.device_types[0]} if is_typed else {}
    ports = [
        {"containerPort": each.port, "hostPort": each.port, "protocol": each.protocol, "hostIP": each.ip}
        for each in shape.host_ports
    ]
    container = {"name": "main", "image": "pause", "ports": ports, "securityContext": _HARMLESS}
    beside = [_pod_term(term, job.namespace, setting.namespace) for term in shape.affinity]
    if job.gang.topology and job.gang.topology.required:
        own = {"matchLabels": {JOB_ID_LABEL: str(job.id)}}
        beside.append({"topologyKey": job.gang.topology.required, "labelSelector": own})
    apart = [_pod_term(term, job.namespace, setting.namespace) for term in shape.anti_affinity]
    return {
        "schedulerName": SCHEDULER_NAME,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "containers": [container | {"resources": {"requests": amounts, "limits": amounts}}],
        "nodeSelector": dict(setting.pool_selector) | dict(shape.node_selector) | of_type,
        "tolerations": msgspec.to_builtins(shape.tolerations),
        "affinity": {
            "nodeAffinity": _node_affinity(shape, setting.claims),
            "podAffinity": {_REQUIRED: beside},
            "podAntiAffinity": {_REQUIRED: apart},
        },
        "topologySpreadConstraints": [_spread(spread) for spread in shape.spread],
    }


def _node_affinity(shape: PodShape, claims: Mapping[str, Claim]) -> Object | None:
    """A pod cannot mount a claim of another namespace, so where its volumes are becomes part of this."""
    groups = [terms for name in shape.claims if name in claims for terms in claims[name].node_terms]
    groups += [] if shape.node_affinity is None else [shape.node_affinity]
    if not groups:
        return None
    terms = [
        {
            "matchExpressions": requirements_json([each for term in choice for each in term.expressions]),
            "matchFields": requirements_json([each for term in choice for each in term.fields]),
        }
        for choice, _ in zip(product(*groups), range(100), strict=False)
        if NodeTerm() not in choice
    ]
    return {_REQUIRED: {"nodeSelectorTerms": terms or [{}]}}


def _pod_term(term: PodTerm, home: str, placeholders_home: str) -> Object:
    """It looks at the pods that it would from the job's namespace, and at other placeholders."""
    namespaces = term.namespaces or (() if term.namespace_selector else (home,))
    return {
        "topologyKey": term.topology_key,
        "labelSelector": _selector(term.selector),
        "namespaces": sorted({*namespaces, placeholders_home}),
        "namespaceSelector": _selector(term.namespace_selector),
        "matchLabelKeys": term.match_label_keys,
        "mismatchLabelKeys": term.mismatch_label_keys,
    }


def _spread(spread: Spread) -> Object:
    return {
        "topologyKey": spread.topology_key,
        "maxSkew": spread.max_skew,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": _selector(spread.selector),
        "minDomains": spread.min_domains,
        "nodeAffinityPolicy": "Honor" if spread.honors_node_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honors_taints else "Ignore",
        "matchLabelKeys": spread.match_label_keys,
    }


def _selector(selector: Selector | None) -> Object | None:
    return None if selector is None else {"matchExpressions": requirements_json(selector.requirements)}
