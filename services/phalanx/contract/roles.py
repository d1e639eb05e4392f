"""Turns a role, in full or in the short form, into its `Role` and its pod template."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import msgspec

from phalanx.contract.fields import Object, RoleFields, whole_number
from phalanx.contract.rejections import Refusal
from phalanx.contract.requests import check_gpus, checked_quantities, needs_limit
from phalanx.contract.templates import check_variable_name, checked_template
from phalanx.contract.topologies import subgroup_of
from phalanx.formats.checking.names import check_labels, dns_label
from phalanx.formats.checking.typed import one_of
from phalanx.formats.kubernetes.pods import pod_shape
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Template
from phalanx.model.jobs.gangs import OnFailure, Role
from phalanx.model.pods.resources import GPU, MAX_AMOUNT
from phalanx.model.pods.selectors import labels

_SPELLINGS = [(each.name, each.encode_name) for each in msgspec.structs.fields(RoleFields)]
SHORT_FORM = dict(_SPELLINGS[_SPELLINGS.index(("image", "image")) :])
"""The fields of the short form, each with its name in JSON."""
_ON_FAILURE = {choice.value: choice for choice in OnFailure}
_DEFAULT_GRACE_SECONDS = 30
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_MAX_EXCLUSIONS = 1024
_REMEMBERED_BYTES = 16 * 1024
_encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder(RoleFields).decode


class ParsedRole(NamedTuple):
    role: Role
    template: Template
    digest: str
    """Equal for roles that mean the same."""


def parse_role(fields: RoleFields, field: str, for_cluster: bool) -> ParsedRole:
    """Equal roles share one result, which nobody may change."""
    encoded = _encode(fields)
    try:
        if len(encoded) > _REMEMBERED_BYTES:
            return _parsed(fields, for_cluster)
        return _remembered(encoded, for_cluster)
    except InvalidInput as error:
        raise InvalidInput(f"{field}.{error.field.lstrip('.')}", error.cause, error.reason) from None


def excluding(parsed: ParsedRole, nodes: Sequence[str]) -> ParsedRole:
    """The role with these nodes taken out of each alternative of its node affinity."""
    spec = parsed.template["spec"]
    affinity = spec.get("affinity") or {}
    of_nodes = affinity.get("nodeAffinity") or {}
    required = of_nodes.get(_REQUIRED)
    # An empty term matches no node, and must go on doing so.
    terms = [term for term in required["nodeSelectorTerms"] if any(term.values())] if required else [{}]
    if len(terms) * len(nodes) > _MAX_EXCLUSIONS:
        cause = f"times the terms of a role's node affinity may be {_MAX_EXCLUSIONS} at most"
        raise InvalidInput("excludeNodes", cause, Refusal.LIMIT_EXCEEDED)
    # Kubernetes allows one value for each requirement on a field.
    barred = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    terms = [term | {"matchFields": [*(term.get("matchFields") or ()), *barred]} for term in terms] or [{}]
    spec = spec | {
        "affinity": affinity | {"nodeAffinity": of_nodes | {_REQUIRED: {"nodeSelectorTerms": terms}}}
    }
    role = replace(parsed.role, shape=pod_shape(spec, "template.spec"))
    return ParsedRole(
        role, {**parsed.template, "spec": spec}, sha256(_encode((parsed.digest, nodes))).hexdigest()
    )


@lru_cache(maxsize=4096)
def _remembered(encoded: bytes, for_cluster: bool) -> ParsedRole:
    return _parsed(_decode(encoded), for_cluster)


def _parsed(fields: RoleFields, for_cluster: bool) -> ParsedRole:
    name = dns_label(fields.name, "name")
    replicas = whole_number(fields.replicas, "replicas", least=1)
    if whole_number(fields.min_available, "minAvailable") > replicas:
        raise InvalidInput("minAvailable", f"is {fields.min_available}, but `replicas` is only {replicas}")
    on_failure = _ON_FAILURE[one_of(fields.on_failure or OnFailure.FAIL_JOB, _ON_FAILURE, "onFailure")]
    template = _template(fields, for_cluster)
    spec = template["spec"]
    # The short form's fields sit right in the role, under the names that they have in a pod.
    shape = pod_shape(spec, "" if fields.template is None else "template.spec")
    check_gpus(dict(shape.requests).get(GPU, 0), f"template.spec.containers[*].resources.limits.{GPU}")
    for resource, amount in shape.requests:
        if amount > MAX_AMOUNT:
            raise InvalidInput(
                "template", f"asks for more {resource} than any node can have", Refusal.LIMIT_EXCEEDED
            )
    role = Role(
        name,
        replicas,
        shape,
        fields.min_available,
        labels(template["metadata"].get("labels", {})) if "metadata" in template else (),
        spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS),
        fields.auxiliary,
        on_failure,
        subgroup=subgroup_of(fields),
    )
    meaning = (
        name,
        replicas,
        fields.min_available,
        fields.auxiliary,
        on_failure,
        template,
        *filter(None, [role.subgroup]),
    )
    return ParsedRole(role, template, sha256(_encode(meaning)).hexdigest())


def _template(fields: RoleFields, for_cluster: bool) -> Template:
    if fields.template is None:
        return _expanded(fields, for_cluster)
    for name, spelling in SHORT_FORM.items():
        if getattr(fields, name):
            raise InvalidInput(
                spelling, "belongs to the short form; a role has that or a `template`, never both"
            )
    return checked_template(fields.template, "template", for_cluster)


def _expanded(fields: RoleFields, for_cluster: bool) -> Template:
    if for_cluster and not fields.image.strip():
        raise InvalidInput("image", "is required, unless the role has a `template`")
    check_labels(fields.node_selector, "nodeSelector")
    requests = checked_quantities(fields.requests, "requests", for_cluster)
    limits = {name: amount for name, amount in requests.items() if needs_limit(name)}
    container = _filled(
        name="main",
        image=fields.image,
        command=fields.command,
        resources=_filled(requests=requests, limits=limits),
        env=fields.env and _variables(fields.env),
        envFrom=fields.env_from,
        volumeMounts=fields.volume_mounts,
        workingDir=fields.working_dir,
    )
    spec = _filled(
        restartPolicy="Never",
        containers=[container],
        nodeSelector=fields.node_selector,
        tolerations=fields.tolerations,
        volumes=fields.volumes,
    )
    if not (fields.volumes or isinstance(fields.env, list)):
        return {"spec": spec}
    try:
        return checked_template({"spec": spec}, "", for_cluster)
    except InvalidInput as error:
        field = error.field.lstrip(".").removeprefix("spec.").removeprefix("containers[0].")
        raise InvalidInput(field, error.cause, error.reason) from None


def _variables(env: list[Object] | Object) -> list[Object]:
    """An object has no order in protobuf, so its variables are sorted by name."""
    if isinstance(env, list):
        return env
    for name, value in env.items():
        check_variable_name(name, "env")
        if type(value) not in (str, int):
            raise InvalidInput(f"env.{name}", "must be text; put it in quotes")
    return [{"name": name, "value": str(value)} for name, value in sorted(env.items())]


def _filled(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value}
