"""Reads the API server's answer to a pod: a refusal's kind, or what admission changed."""

from collections.abc import Iterator
from dataclasses import replace

from phalanx.adapters.kubernetes.client import Object, Refused
from phalanx.binder.orders import Answer, Result
from phalanx.formats.kubernetes.pods import pod_requests, pod_shape
from phalanx.model.jobs.commands import Template
from phalanx.model.life.records import storable
from phalanx.model.pods.resources import amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import PodShape

# A new namespace, or an API server that has just started, says these for a moment.
_PASSING = (
    'serviceaccount "default" not found',
    "status unknown for quota",
    "not yet ready to handle request",
)
_SHORTEST_SECRET = 4


def refusal_answer(refusal: Refused, template: Template | None = None) -> Answer:
    message = without_environment(refusal.message, template)
    if refusal.status in (409, 429) or any(text in refusal.message for text in _PASSING):
        return Answer(Result.NOT_SENT, message=message, retry_seconds=refusal.retry_after_seconds)
    if refusal.status == 403 and "exceeded quota" in refusal.message:
        return Answer(Result.OVER_QUOTA, message=message)
    return Answer(Result.REFUSED, message=message, retry_seconds=1)


def without_environment(message: str, template: Template | None) -> str:
    for value in sorted(_environment_values(template or {}), key=len, reverse=True):
        message = message.replace(value, "***")
    return storable(message)


def changed_shape(planned: PodShape, admitted_pod: Object, template: Template) -> PodShape | None:
    """The shape to plan with from now on, if the pod grew or became pickier about its node."""
    spec = admitted_pod["spec"]
    if (
        pod_requests(spec) == planned.requests
        and labels(spec.get("nodeSelector") or {}) == planned.node_selector
        and "nodeAffinity" not in spec.get("affinity", ())
    ):
        return None
    # Read as a template, in which only the user's own `nodeName` is a constraint.
    found = pod_shape(spec | {"nodeName": template["spec"].get("nodeName")})
    requests = dict(planned.requests)
    for resource, amount in found.requests:
        requests[resource] = max(amount, requests.get(resource, 0))
    changed = replace(
        planned,
        requests=amounts(requests),
        node_selector=found.node_selector,
        node_affinity=found.node_affinity or planned.node_affinity,
    )
    if changed == planned:
        return None
    return replace(changed, tolerations=tuple(dict.fromkeys([*planned.tolerations, *found.tolerations])))


def _environment_values(template: Template) -> Iterator[str]:
    """A webhook may quote any part of a pod, and a message ends up in views and events."""
    spec = template.get("spec", {})
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        for variable in container.get("env", ()):
            if isinstance(value := variable.get("value"), str) and len(value) >= _SHORTEST_SECRET:
                yield value
