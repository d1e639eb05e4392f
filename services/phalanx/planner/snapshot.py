"""The cluster at one moment, from the API server or from files, with the manifests' objects laid over it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes import dialects, surroundings, volumes
from phalanx.formats.kubernetes.devices import claims, slices
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.formats.kubernetes.hypernodes import HYPERNODE, HYPERNODES_PATH, hypernode_of
from phalanx.formats.kubernetes.nodes import node_of
from phalanx.model.life.records import JobRecord
from phalanx.model.native.groups import PriorityClass
from phalanx.model.native.network import HyperNode
from phalanx.model.nodes.cluster import Node
from phalanx.model.nodes.storage import StorageClass, Volume, VolumeRequest
from phalanx.model.pods.selectors import Labels
from phalanx.model.scheduling.windows import Window
from phalanx.planner.devices import DeviceSnapshot
from phalanx.planner.manifests import Manifest, Object
from phalanx.planner.workloads import checked_pod

Name = tuple[str, str]
"""A namespace and a name."""

PATHS = {
    ("v1", "Node"): "/api/v1/nodes",
    ("v1", "Pod"): "/api/v1/pods",
    ("v1", "Namespace"): surroundings.NAMESPACES_PATH,
    ("v1", "PersistentVolumeClaim"): volumes.CLAIMS_PATH,
    ("v1", "PersistentVolume"): volumes.VOLUMES_PATH,
    ("storage.k8s.io/v1", "StorageClass"): volumes.CLASSES_PATH,
    ("policy/v1", "PodDisruptionBudget"): surroundings.BUDGETS_PATH,
    ("scheduling.k8s.io/v1", "PriorityClass"): "/apis/scheduling.k8s.io/v1/priorityclasses",
    HYPERNODE: HYPERNODES_PATH,
    (slices.GROUP_VERSION, "ResourceSlice"): slices.SLICES_PATH,
    (slices.GROUP_VERSION, "DeviceClass"): claims.CLASSES_PATH,
    (slices.GROUP_VERSION, "ResourceClaim"): claims.CLAIMS_PATH,
    (slices.GROUP_VERSION, "ResourceClaimTemplate"): claims.TEMPLATES_PATH,
} | {(kind.api_version, kind.name): kind.path() for kind in dialects.KINDS}
"""The kinds that bear on a plan."""


class _Class(Part):
    value: int
    global_default: bool = False


@dataclass(frozen=True, slots=True)
class Stored:
    """What only Postgres knows."""

    instance: str
    jobs: list[JobRecord]
    memories: dict[str, str]
    """By pool, as JSON."""
    windows: list[Window]


@dataclass(slots=True)
class Snapshot:
    now: float
    is_live: bool
    stored: Stored | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    pods: list[Object] = field(default_factory=list)
    namespaces: dict[str, Labels] = field(default_factory=dict)
    claims: dict[Name, VolumeRequest] = field(default_factory=dict)
    new_claims: dict[Name, VolumeRequest] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)
    storage_classes: dict[str, StorageClass] = field(default_factory=dict)
    budgets: dict[Name, Manifest] = field(default_factory=dict)
    priority_classes: dict[str, PriorityClass] = field(default_factory=dict)
    default_priority_class: str = ""
    definitions: dict[tuple[str, ...], Definition] = field(default_factory=dict)
    hypernodes: dict[str, HyperNode] = field(default_factory=dict)
    devices: DeviceSnapshot = field(default_factory=DeviceSnapshot)
    possible_owners: dict[tuple[str, ...], Manifest] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    """What was assumed or left out, in order and once each."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def add(self, manifests: Iterable[Manifest], *, new: bool = False) -> None:
        for manifest in manifests:
            if manifest.versioned_kind in PATHS:
                with manifest.blamed():
                    self._add(manifest, new)
            else:
                self.possible_owners[manifest.identity] = manifest

    def add_new_claim(self, raw: Object) -> None:
        """Applying a claim that exists does not take its volume away."""
        request = volumes.request_of(raw)
        if (request.namespace, request.name) not in self.claims:
            self.new_claims[request.namespace, request.name] = request

    def _add(self, manifest: Manifest, new: bool) -> None:
        raw, name = manifest.raw, manifest.name
        match manifest.kind:
            case "Node":
                self.nodes[name] = node_of(raw)
            case "Pod" if not new:
                self.pods.append(raw if self.is_live else checked_pod(raw))
            case "Namespace":
                self.namespaces[name] = surroundings.namespace_of(raw)[1]
            case "PersistentVolumeClaim" if new:
                self.add_new_claim(raw)
            case "PersistentVolumeClaim":
                self.claims[manifest.namespace, name] = volumes.request_of(raw)
            case "PersistentVolume":
                self.volumes.setdefault(name, volumes.volume_of(raw))
            case "StorageClass":
                self.storage_classes[name] = volumes.class_of(raw)
            case "PodDisruptionBudget":
                # `kubectl create -o yaml` writes a status of zeros, which the API server would drop.
                applied = replace(manifest, raw=raw | {"status": {}})
                self.budgets[manifest.namespace, name] = applied if new else manifest
            case "PriorityClass":
                if typed(raw, _Class, "").global_default:
                    self.default_priority_class = name
                self.priority_classes[name] = dialects.priority_class(raw)[1]
            case "ResourceSlice" | "DeviceClass" | "ResourceClaim" | "ResourceClaimTemplate":
                self.devices.add(manifest, new)
            case "HyperNode":
                self.hypernodes[name] = hypernode_of(raw)
            case _ if kind := dialects.kind_of(raw):
                definition = self.definitions[manifest.identity] = dialects.read_definition(kind, raw)
                if new and definition.problem:
                    self.note(f"{manifest.title} is not valid: {definition.problem}")
                if new and definition.ignored:
                    self.note(f"{manifest.title} has fields with no effect: {', '.join(definition.ignored)}")
