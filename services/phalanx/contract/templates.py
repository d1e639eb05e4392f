"""Checks a role's pod template for what would otherwise fail only after the job has waited its turn.

Fields that Phalanx does not read pass through, for the API server to judge.
"""

from collections.abc import Collection
from typing import Any

from phalanx.contract.fields import Object
from phalanx.contract.requests import checked_quantities, checked_resources
from phalanx.formats.checking import names
from phalanx.formats.checking.records import closest, refuse_unknown_keys
from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Template
from phalanx.model.jobs.gangs import INDEX_LABEL, JOB_ID_LABEL, JOB_LABEL, ROLE_LABEL

_OUR_LABELS = (JOB_LABEL, JOB_ID_LABEL, ROLE_LABEL, INDEX_LABEL)
_IGNORED_METADATA = ("name", "generateName", "namespace", "creationTimestamp")
"""As in the template of a Kubernetes Job."""
_MAX_NEW_FIELDS = 8
_SPEC_FIELDS = frozenset(
    """activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
    enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname
    hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy
    priority priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName
    schedulerName schedulingGates schedulingGroup securityContext serviceAccount serviceAccountName
    setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations
    topologySpreadConstraints volumes""".split()  # noqa: SIM905
)
_CONTAINER_FIELDS = frozenset(
    """args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
    resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
    terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir""".split()  # noqa: SIM905
)
_FIELDS_ELSEWHERE = _SPEC_FIELDS | _CONTAINER_FIELDS | {"requests", "limits", "privileged", "labels"}


class _Windows(Part):
    host_process: bool | None = None


class _Capabilities(Part):
    add: list[str] | None = None


class _Security(Part):
    privileged: bool | None = None
    capabilities: _Capabilities | None = None
    windows_options: _Windows | None = None


class _Variable(Part):
    name: str
    value: str | None = None


class _Resources(Part):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Container(Part):
    name: str | None = None
    image: str | None = None
    command: list[str] | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None
    resources: _Resources | None = None
    security_context: _Security | None = None


class _Metadata(Part):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Claim(Part):
    metadata: _Metadata | None = None


class _Ephemeral(Part):
    volume_claim_template: _Claim


class _Volume(Part):
    ephemeral: _Ephemeral | None = None


class _Spec(Part):
    """Gives a type to every field that the guards and the renderer read."""

    containers: list[_Container]
    init_containers: list[_Container] | None = None
    ephemeral_containers: list[_Container] | None = None
    resources: _Resources | None = None
    overhead: Quantities | None = None
    restart_policy: str | None = None
    termination_grace_period_seconds: int | None = None
    security_context: _Security | None = None
    hostPID: bool | None = None
    hostIPC: bool | None = None
    node_selector: dict[str, str] | None = None
    priority_class_name: str | None = None
    service_account: str | None = None
    service_account_name: str | None = None
    volumes: list[_Volume] | None = None


class _Template(Part):
    spec: _Spec
    metadata: _Metadata | None = None


def checked_template(template: Object, field: str, for_cluster: bool) -> Template:
    """A copy with one spelling for each quantity, and `restartPolicy` filled in.

    A template that is only simulated needs no image, container names or device limits.
    """
    refuse_unknown_keys(template, ("metadata", "spec"), field)
    typed(template, _Template, field)
    checked = {"spec": _spec(template["spec"], f"{field}.spec", for_cluster)}
    if template.get("metadata") and (metadata := _metadata(template["metadata"], f"{field}.metadata")):
        checked["metadata"] = metadata
    return checked


def check_variable_name(name: str, field: str) -> None:
    """The name is not quoted back, because `NAME=value` written in its place holds a value."""
    if not name or "=" in name or not (name.isascii() and name.isprintable()):
        raise InvalidInput(field, "a variable's name must be printable ASCII, with no '='")


def _metadata(metadata: Object, field: str) -> Object:
    given = [key for key, value in metadata.items() if value and key not in _IGNORED_METADATA]
    refuse_unknown_keys(given, ("labels", "annotations"), field)
    labels = {key: value for key, value in (metadata.get("labels") or {}).items() if key not in _OUR_LABELS}
    names.check_labels(labels, f"{field}.labels")
    annotations = metadata.get("annotations") or {}
    for key in annotations:
        names.label_key(key.lower(), f"{field}.annotations")
    return {part: content for part, content in (("labels", labels), ("annotations", annotations)) if content}


def _spec(written: Object, field: str, for_cluster: bool) -> Object:
    new_fields: set[str] = set()
    spec = _given(written, _SPEC_FIELDS, field, new_fields)
    policy = spec["restartPolicy"] = spec.get("restartPolicy") or "Never"
    _refuse_endless(policy, f"{field}.restartPolicy")
    one_of(policy, ("Never", "OnFailure"), f"{field}.restartPolicy")
    if spec.get("schedulingGates"):
        raise InvalidInput(f"{field}.schedulingGates", "cannot be used; submit the job with `hold` instead")
    if not 0 <= spec.get("terminationGracePeriodSeconds", 0) < 2**31:
        raise InvalidInput(f"{field}.terminationGracePeriodSeconds", "must be 0 or more, and fit in 32 bits")
    if not spec["containers"]:
        raise InvalidInput(f"{field}.containers", "needs at least one container")
    if "nodeSelector" in spec:
        names.check_labels(spec["nodeSelector"], f"{field}.nodeSelector")
    if "resources" in spec:
        spec["resources"] = checked_resources(spec["resources"], f"{field}.resources", for_cluster)
    if "overhead" in spec:
        spec["overhead"] = checked_quantities(spec["overhead"], f"{field}.overhead", for_cluster)
    taken: set[str] = set()
    for kind in ("containers", "initContainers"):
        if kind in spec:
            spec[kind] = [
                _container(container, f"{field}.{kind}[{index}]", for_cluster, taken, new_fields)
                for index, container in enumerate(spec[kind])
            ]
    for index, container in enumerate(spec["containers"]):
        _refuse_endless(container.get("restartPolicy"), f"{field}.containers[{index}].restartPolicy")
    return spec


def _container(
    written: Object, field: str, for_cluster: bool, taken: set[str], new_fields: set[str]
) -> Object:
    container = _given(written, _CONTAINER_FIELDS, field, new_fields)
    if for_cluster:
        name = names.dns_label(container.get("name", ""), f"{field}.name")
        if name in taken:
            raise InvalidInput(f"{field}.name", f'two containers are named "{name}"')
        taken.add(name)
        if not container.get("image", "").strip():
            raise InvalidInput(f"{field}.image", "is required")
    for index, variable in enumerate(container.get("env", ())):
        check_variable_name(variable["name"], f"{field}.env[{index}].name")
    if "resources" in container:
        container["resources"] = checked_resources(container["resources"], f"{field}.resources", for_cluster)
    return container


def _given(written: Object, known: Collection[str], field: str, new_fields: set[str]) -> Object:
    """Without its nulls. A newer Kubernetes may have more fields, so a few that look like no mistake pass."""
    for key in written:
        if key not in known and key not in new_fields:
            if key in _FIELDS_ELSEWHERE:
                raise InvalidInput(f"{field}.{key}", "is at the wrong level of the template")
            if len(new_fields) == _MAX_NEW_FIELDS or closest(key[:80], known, likeness=0.85):
                refuse_unknown_keys([key], sorted(known), field)
            new_fields.add(key)
    return {key: value for key, value in written.items() if value is not None}


def _refuse_endless(restart_policy: Any, field: str) -> None:
    if restart_policy == "Always":
        raise InvalidInput(field, "is Always, so the job could never finish; write Never or OnFailure")
