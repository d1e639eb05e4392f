"""Validates the body of a submit, from a message, a job file or a scenario. Does not import protobuf."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec

from phalanx.config.settings import Limits
from phalanx.contract.fields import KeyFields, Object, SubmitFields, read_fields, whole_number
from phalanx.contract.frameworks import FRAMEWORKS, check_framework, with_a_lead
from phalanx.contract.rejections import Refusal
from phalanx.contract.requests import check_resource_count
from phalanx.contract.roles import ParsedRole, excluding, parse_role
from phalanx.contract.timing import conditions_of, timing_of
from phalanx.contract.topologies import in_whole_subgroups, topology_of
from phalanx.contract.values import plain
from phalanx.formats.checking import names
from phalanx.formats.checking.typed import child, one_of
from phalanx.formats.kubernetes.kubectl import as_kubectl_reads
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import JobKey, Submit
from phalanx.model.jobs.gangs import Gang, Role, Topology
from phalanx.model.jobs.leads import leads
from phalanx.model.pods.resources import GPU, PODS, Amount, is_device
from phalanx.model.scheduling.queues import DEFAULT_QUEUE

DEFAULT_NAMESPACE = "default"
PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")
MAX_TEXT = 253
MAX_WEBHOOKS = 8
_START_TIMEOUT_SECONDS = 900
_MAX_JOB_AMOUNT = 2**60
_MAX_EXCLUDED = 256
_MAX_DEVICE_TYPES = 16
_MAX_CLUSTERS = 64
_encode = msgspec.json.Encoder(order="sorted").encode


def parse_submit(
    document: Mapping[str, Any], limits: Limits, field: str = "", image_required: bool = True
) -> Submit:
    """Without `image_required` the job is only simulated, and is spared what just a cluster would refuse."""
    return submit_of(_from_file(document, limits, field), limits, field, image_required)


def submit_json(document: Mapping[str, Any], limits: Limits, field: str = "") -> Object:
    """A job file's document as the `submit` of a message that means the same."""
    body: Object = msgspec.to_builtins(_from_file(document, limits, field))
    return body


def submit_of(fields: SubmitFields, limits: Limits, field: str, for_cluster: bool = True) -> Submit:
    try:
        return _submit(fields, limits, for_cluster)
    except InvalidInput as error:
        raise InvalidInput(child(field, error.field), error.cause, error.reason) from None


def job_key(fields: KeyFields, field: str, named: bool = True) -> JobKey:
    """A command may name a native job, whose name is that of any Kubernetes object."""
    check_name = names.dns_label if isinstance(fields, SubmitFields) else names.dns_name
    return JobKey(
        names.dns_label(fields.namespace, child(field, "namespace"))
        if fields.namespace
        else DEFAULT_NAMESPACE,
        check_name(fields.name, child(field, "name")) if named else "",
        names.run_id(fields.run_id, child(field, "runId")),
    )


def short_text(text: str, field: str) -> str:
    if len(text) > MAX_TEXT:
        raise InvalidInput(field, f"has {len(text)} characters; the most is {MAX_TEXT}")
    return text


def priority_of(value: int, field: str) -> int:
    return whole_number(value, field, least=-(2**31))


def _from_file(document: Mapping[str, Any], limits: Limits, field: str) -> SubmitFields:
    # In a message, the command around the job takes one level of nesting.
    fields = read_fields(plain(document, limits.nesting - 1, field), SubmitFields, field, from_file=True)
    for role in fields.roles:
        for part in ("template", "tolerations", "env_from", "volumes", "volume_mounts"):
            setattr(role, part, as_kubectl_reads(getattr(role, part)))
        role.env = as_kubectl_reads(role.env) if isinstance(role.env, list) else role.env
    return fields


def _submit(fields: SubmitFields, limits: Limits, for_cluster: bool) -> Submit:
    key = job_key(fields, "")
    queue = short_text(fields.queue, "queue") or DEFAULT_QUEUE
    priority = priority_of(fields.priority, "priority")
    names.check_labels(fields.labels, "labels")
    roles = _roles(fields, limits, for_cluster)
    if fields.exclude_nodes:
        excluded = _excluded(fields.exclude_nodes)
        roles = [excluding(role, excluded) for role in roles]
    gang = _gang(
        tuple([each.role for each in roles]),
        whole_number(fields.min_available, "minAvailable"),
        fields.preemptible,
        fields.preemption_policy,
        topology_of(fields.topology) if fields.topology else None,
        one_of(fields.framework, ("", *FRAMEWORKS), "framework"),
        _device_types(fields.device_types) if fields.device_types else (),
        _clusters(fields.clusters) if fields.clusters else (),
        whole_number(fields.failover_seconds, "failoverSeconds") or None,
    )
    if fields.framework:
        check_framework(fields.framework, roles, gang.min_available < gang.replicas, for_cluster)
    # The order of these is that of `Submit`.
    terms = (
        whole_number(fields.time_limit_seconds, "timeLimitSeconds") or None,
        whole_number(fields.start_timeout_seconds, "startTimeoutSeconds") or _START_TIMEOUT_SECONDS,
        whole_number(fields.retries, "retries"),
        short_text(fields.user, "user"),
        fields.framework,
        conditions_of(fields, key) if fields.depends_on or fields.after else (),
        fields.hold,
    )
    timing = timing_of(fields, limits)
    if timing.warn_seconds or timing.tasks or timing.not_before or timing.max_requeues is not None:
        of_timing = [timing.tasks and (timing.tasks.every, timing.tasks.max_running), *timing[1:]]
    else:
        of_timing = []
    notify = _webhooks(fields.notify) if fields.notify else ()
    # Fingerprints are stored. A new field may join this list only when it is set, or old jobs would differ.
    meaning = (
        (key.namespace, key.name, key.run_id, queue, priority, fields.labels, *terms, *of_timing),
        (gang.min_available, gang.preemptible, gang.may_preempt, gang.topology, *gang.device_types),
        [each.digest for each in roles],
        *notify,
        *([(gang.clusters, gang.failover_seconds)] if gang.clusters or gang.failover_seconds else ()),
    )
    templates = {each.role.name: each.template for each in roles}
    return Submit(
        key,
        queue,
        priority,
        gang,
        templates,
        fields.labels,
        sha256(_encode(meaning)).digest(),
        *terms,
        *timing,
        fields,
        notify,
    )


def _roles(fields: SubmitFields, limits: Limits, for_cluster: bool) -> list[ParsedRole]:
    if not fields.roles:
        raise InvalidInput("roles", "needs at least one role")
    if len(fields.roles) > limits.roles:
        cause = f"has {len(fields.roles)} roles; limits.roles is {limits.roles}"
        raise InvalidInput("roles", cause, Refusal.LIMIT_EXCEEDED)
    parsed, pods = [], 0
    for index, role in enumerate(with_a_lead(fields.roles, fields.framework)):
        pods += role.replicas
        if pods > limits.replicas:
            cause = f"brings the job to {pods} pods; limits.replicas is {limits.replicas}"
            raise InvalidInput(f"roles[{index}].replicas", cause, Refusal.LIMIT_EXCEEDED)
        parsed.append(parse_role(role, f"roles[{index}]", for_cluster))
    return parsed


@lru_cache(maxsize=4096)
def _gang(
    roles: tuple[Role, ...],
    minimum: int,
    preemptible: bool,
    policy: str,
    topology: Topology | None,
    framework: str,
    device_types: tuple[str, ...],
    clusters: tuple[str, ...],
    failover_seconds: int | None,
) -> Gang:
    check_roles(roles)
    pods = sum(role.replicas for role in roles)
    if minimum > pods:
        raise InvalidInput("minAvailable", f"is {minimum}, but the roles' replicas add up to only {pods}")
    if 0 < minimum < pods:
        roles = _with_leads(roles, framework)
    roles = in_whole_subgroups(roles, minimum or pods)
    minimum = max(minimum or pods, sum(role.min_available for role in roles))
    may_preempt = one_of(policy, ("", *PREEMPTION_POLICIES), "preemptionPolicy") != "Never"
    if device_types and not any(
        role.shape.device_claims or any(map(is_device, dict(role.shape.requests))) for role in roles
    ):
        raise InvalidInput("deviceTypes", f"is given, but no role asks for a device, such as {GPU}")
    if failover_seconds and len(clusters) == 1:
        raise InvalidInput("failoverSeconds", "is given, but `clusters` lists no second cluster to go to")
    return Gang(
        roles,
        minimum,
        preemptible,
        may_preempt,
        topology,
        device_types=device_types,
        clusters=clusters,
        failover_seconds=failover_seconds,
    )


def check_roles(roles: Sequence[Role]) -> None:
    if all(role.auxiliary for role in roles):
        raise InvalidInput("roles", "are all auxiliary, so nothing would decide when the job has succeeded")
    taken = set()
    totals: dict[str, Amount] = {}
    for index, role in enumerate(roles):
        if role.name in taken:
            raise InvalidInput(f"roles[{index}].name", f'two roles are named "{role.name}"')
        taken.add(role.name)
        for resource, amount in role.shape.requests:
            totals[resource] = totals.get(resource, 0) + amount * role.replicas
            if totals[resource] > _MAX_JOB_AMOUNT:
                cause = f"its replicas together ask for more {resource} than can be counted"
                raise InvalidInput(f"roles[{index}]", cause, Refusal.LIMIT_EXCEEDED)
        check_resource_count(len(totals.keys() - {PODS}), "roles")


def _with_leads(roles: tuple[Role, ...], framework: str) -> tuple[Role, ...]:
    """In a framework the others meet at the first pod that is not auxiliary, so that leads too."""
    leading = leads(roles)
    if framework:
        leading.add(next(role.name for role in roles if not role.auxiliary))
    return tuple(
        replace(role, min_available=role.min_available or 1) if role.name in leading else role
        for role in roles
    )


def _excluded(nodes: Sequence[str]) -> list[str]:
    if len(nodes) > _MAX_EXCLUDED:
        cause = f"has {len(nodes)} nodes; the most is {_MAX_EXCLUDED}"
        raise InvalidInput("excludeNodes", cause, Refusal.LIMIT_EXCEEDED)
    return sorted({names.dns_name(node, f"excludeNodes[{index}]") for index, node in enumerate(nodes)})


def _device_types(types: Sequence[str]) -> tuple[str, ...]:
    if len(types) > _MAX_DEVICE_TYPES:
        cause = f"has {len(types)} types; the most is {_MAX_DEVICE_TYPES}"
        raise InvalidInput("deviceTypes", cause, Refusal.LIMIT_EXCEEDED)
    return tuple(
        dict.fromkeys(names.label_value(name, f"deviceTypes[{at}]") for at, name in enumerate(types))
    )


def _clusters(given: Sequence[str]) -> tuple[str, ...]:
    if len(given) > _MAX_CLUSTERS:
        cause = f"has {len(given)} clusters; the most is {_MAX_CLUSTERS}"
        raise InvalidInput("clusters", cause, Refusal.LIMIT_EXCEEDED)
    return tuple(sorted({names.dns_label(name, f"clusters[{index}]") for index, name in enumerate(given)}))


def _webhooks(given: Sequence[str]) -> tuple[str, ...]:
    if len(given) > MAX_WEBHOOKS:
        cause = f"has {len(given)} webhooks; the most is {MAX_WEBHOOKS}"
        raise InvalidInput("notify", cause, Refusal.LIMIT_EXCEEDED)
    for index, name in enumerate(given):
        # A URL may hold a secret, so it is not quoted back.
        if "/" in name:
            raise InvalidInput(f"notify[{index}]", "is a URL; write the name of a webhook from the config")
    return tuple(sorted({names.dns_label(name, f"notify[{index}]") for index, name in enumerate(given)}))
