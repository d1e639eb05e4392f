"""The cluster's devices and claims, for a plan."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from phalanx.formats.kubernetes.devices.claims import SeenClaim, SeenClass, claim_of, class_of
from phalanx.formats.kubernetes.devices.directory import DeviceDirectory
from phalanx.formats.kubernetes.devices.slices import Slice, slice_of
from phalanx.model.devices.devices import Grant
from phalanx.model.life.records import JobRecord, PodRecord
from phalanx.planner.manifests import Manifest


@dataclass(slots=True)
class DeviceSnapshot:
    slices: dict[str, Slice] = field(default_factory=dict)
    classes: dict[str, SeenClass] = field(default_factory=dict)
    templates: dict[str, SeenClaim] = field(default_factory=dict)
    claims: dict[str, SeenClaim] = field(default_factory=dict)

    def add(self, manifest: Manifest, new: bool) -> None:
        """Applying a claim that exists does not take its devices away."""
        raw = manifest.raw | {"metadata": manifest.raw["metadata"] | {"namespace": manifest.namespace}}
        key = f"{manifest.namespace}/{manifest.name}"
        if manifest.kind == "ResourceSlice":
            self.slices[manifest.name] = slice_of(raw)
        elif manifest.kind == "DeviceClass":
            self.classes[manifest.name] = class_of(raw)
        elif manifest.kind == "ResourceClaimTemplate":
            self.templates[key] = claim_of(raw)
        elif not (new and key in self.claims):
            self.claims[key] = claim_of(raw)

    def directory(self, jobs: list[JobRecord]) -> DeviceDirectory:
        """A running pod that no row tells of is given the devices of the claims that are reserved for it."""
        ours = {pod.uid: pod for job in jobs for pod in job.pods if pod.uid and pod.node}
        directory = DeviceDirectory()

        def is_foreign(claim: SeenClaim) -> bool:
            return claim.has_other_consumers or not claim.pods or not ours.keys() >= set(claim.pods)

        found = self.slices.values(), self.classes.values(), self.templates.values(), self.claims.values()
        directory.update(*found, is_foreign)
        without = {uid: pod for uid, pod in ours.items() if not pod.devices}
        for claim in self.claims.values():
            for pod in filter(None, map(without.get, claim.pods)):
                pod.devices += tuple(_granted(directory, claim, pod))
        return directory


def _granted(directory: DeviceDirectory, seen: SeenClaim, pod: PodRecord) -> Iterator[Grant]:
    for grant in directory.objects.granted(
        directory.measured(seen.claim), seen.key, "" if seen.is_for_one_pod else seen.key
    ):
        yield structs.replace(grant, claim="") if grant.resource in dict(pod.requests) else grant
