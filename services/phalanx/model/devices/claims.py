"""What pods claim, and the objects of Kubernetes's dynamic resource allocation that say so."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct, structs

from phalanx.model.devices.devices import GPU_DRIVER, Device, Grant
from phalanx.model.pods.resources import GPU
from phalanx.model.pods.selectors import NodeTerm
from phalanx.model.pods.shapes import PodClaim, Toleration

MOST_DEVICES = 32
"""Kubernetes's limit for one claim."""
MOST_SHARERS = 256


class Choice(Struct, frozen=True, cache_hash=True):
    """A request, or one of its alternatives."""

    name: str
    """`request/alternative` for an alternative."""
    device_class: str
    selectors: tuple[str, ...] = ()
    """Their digests."""
    count: int | None = 1
    """None for all that match."""
    tolerations: tuple[Toleration, ...] = ()
    capacities: tuple[tuple[str, int], ...] = ()
    admin: bool = False
    resource: str = ""
    """What its class counts as."""
    fraction: int | None = None
    """Set for a plain resource, which takes offered devices: 0 for whole ones, or else thousandths of one."""

    @property
    def is_plain(self) -> bool:
        return self.fraction is not None


@dataclass(frozen=True, slots=True)
class Match:
    """The devices of these requests must all have the same value of an attribute, or all different ones."""

    attribute: str
    requests: tuple[str, ...] = ()
    distinct: bool = False

    def covers(self, choice: Choice) -> bool:
        return not self.requests or any(
            name in (choice.name, choice.name.split("/")[0]) for name in self.requests
        )


class DeviceClaim(Struct, frozen=True, cache_hash=True):
    requests: tuple[tuple[Choice, ...], ...] = ()
    """For each, its alternatives, best first."""
    matches: tuple[Match, ...] = ()
    digest: str = ""
    problem: str = ""
    """Why no pod can use it now, as in "is being deleted"."""
    grants: tuple[Grant, ...] | None = None
    """Set once it is allocated."""
    reach: tuple[NodeTerm, ...] | None = None
    name: str = ""
    shared_as: str = ""
    """With `name`, as in a `Grant`. They are set once it is a pod's."""


@dataclass(frozen=True, slots=True)
class DeviceClass:
    name: str
    selectors: tuple[str, ...] = ()
    extended_name: str = ""
    created: str = ""

    @property
    def resource(self) -> str:
        """A cluster that is too old for `extendedResourceName` drops it from NVIDIA's class."""
        implied = GPU if self.name == GPU_DRIVER else f"deviceclass.resource.kubernetes.io/{self.name}"
        return self.extended_name or implied


@dataclass(frozen=True, slots=True)
class DeviceObjects:
    """All but the devices that belong to one node, which that node carries."""

    classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    templates: Mapping[str, DeviceClaim] = field(default_factory=dict)
    claims: Mapping[str, DeviceClaim] = field(default_factory=dict)
    """Like the templates, by `namespace/name`. Those that were made for one pod are left out."""
    selector_problems: Mapping[str, str] = field(default_factory=dict)
    """By digest."""
    remote: tuple[Device, ...] = ()
    foreign_grants: tuple[Grant, ...] = ()
    """Of the remote devices."""

    def resolve(self, namespace: str, wanted: PodClaim) -> DeviceClaim:
        """With its classes' selectors among its own. A problem comes as a whole sentence."""
        key = f"{namespace}/{wanted.source}"
        called = f'the ResourceClaim{"" if wanted.shared else "Template"} "{wanted.source}"'
        claim = (self.claims if wanted.shared else self.templates).get(key)
        if claim is None or (problem := claim.problem or self._problem_of(claim)):
            return DeviceClaim(problem=f"{called} {problem if claim else 'does not exist'}")
        name, shared_as = wanted.name, key if wanted.shared else ""
        if claim.grants is not None:
            return DeviceClaim(
                grants=self.granted(claim, name, shared_as), reach=claim.reach, name=name, shared_as=shared_as
            )
        requests = tuple(tuple(map(self._with_its_class, choices)) for choices in claim.requests)
        return DeviceClaim(requests, claim.matches, claim.digest, name=name, shared_as=shared_as)

    def granted(self, claim: DeviceClaim, name: str, shared_as: str) -> tuple[Grant, ...]:
        """An allocated claim's grants, as a pod has them."""
        return tuple(self._as_granted(claim, grant, name, shared_as) for grant in claim.grants or ())

    def _problem_of(self, claim: DeviceClaim) -> str:
        for choice in (each for choices in claim.requests for each in choices if claim.grants is None):
            if choice.device_class not in self.classes:
                return f'names the DeviceClass "{choice.device_class}", which does not exist'
            for digest in self._with_its_class(choice).selectors:
                if problem := self.selector_problems.get(digest):
                    return f'has a selector for "{choice.name}" that {problem}'
        return ""

    def _with_its_class(self, choice: Choice) -> Choice:
        of = self.classes[choice.device_class]
        return structs.replace(choice, selectors=(*of.selectors, *choice.selectors), resource=of.resource)

    def _as_granted(self, claim: DeviceClaim, grant: Grant, name: str, shared_as: str) -> Grant:
        classes = (
            each.device_class for choices in claim.requests for each in choices if each.name == grant.request
        )
        of = self.classes.get(called := next(classes, "")) or DeviceClass(called)
        return structs.replace(grant, claim=name, shared_as=shared_as, resource=of.resource)
