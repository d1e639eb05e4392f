"""The table of the kinds whose pods form a gang without a PodGroup. `adoption.ownerKinds` extends it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from phalanx.model.native.groups import OWNED


@dataclass(frozen=True, slots=True)
class OwnerKind:
    """The expressions are CEL, over the owner's `metadata` and `spec`."""

    api_version: str = ""
    """Empty if there is no such object, and `gang_label` alone makes the gangs."""
    kind: str = ""
    plural: str = ""
    """Empty: the kind in lower case, with an s."""
    size: str = "1"
    """How many pods it makes at once: a number, or a list of numbers to add up."""
    later: str = "[]"
    """The stages that are made only after others run. Each is a list of maps from a task to its size."""
    deadline: str = "0"
    """The seconds after which its own controller ends it, or 0."""
    name_label: str = ""
    """The label that names a pod's owner, for pods that it does not control directly."""
    pod_labels: Mapping[str, str] = field(default_factory=dict)
    """Such a pod must have these too."""
    gang_label: str = ""
    """Each value of this label is a gang of its own."""
    opt_in: bool = False
    """Its pods are a gang only with the annotation `phalanx/min-available`."""

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        return f"/{root}/{self.api_version}/{self.plural or self.kind.lower() + 's'}"

    @property
    def link(self) -> str:
        return f"{OWNED}{self.api_version}/{self.kind}"


def _of_a_job(spec: str) -> str:
    pods = f"{spec}.?parallelism.orValue(1)"
    return f"math.least({pods}, {spec}.?completions.orValue({pods}))"


def _replicas(specs: str, which: str = "true") -> str:
    return f"spec.{specs}.filter(k, {which}).map(k, spec.{specs}[k].?replicas.orValue(1))"


def _kubeflow(kind: str, pods: str) -> OwnerKind:
    return OwnerKind(
        "kubeflow.org/v1", kind, size=f"{_STATED} > 0 ? dyn({_STATED}) : dyn({pods})", deadline=_DEADLINE
    )


_DEADLINE = "spec.?runPolicy.?activeDeadlineSeconds.orValue(0)"
_JOBS = f"j.?replicas.orValue(1) * {_of_a_job('j.template.spec')}"
_IN_ORDER = "spec.?startupPolicy.?startupPolicyOrder.orValue('') == 'InOrder'"
_FOLLOWS = f"({_IN_ORDER} || size(j.?dependsOn.orValue([])) > 0)"
_IN_STAGES = f"spec.replicatedJobs.exists(j, {_FOLLOWS})"
_STAGES = (
    f"[spec.replicatedJobs.filter(j, !{_FOLLOWS}).map(j, {{j.name: {_JOBS}}})]"
    f" + spec.replicatedJobs.filter(j, {_FOLLOWS}).map(j, [{{j.name: {_JOBS}}}])"
)
_GROUP = "spec.leaderWorkerTemplate.?size.orValue(1)"
_LEADER_FIRST = (
    "(spec.?startupPolicy.orValue('') == 'LeaderReady'"
    " || 'leaderworkerset.sigs.k8s.io/exclusive-topology' in metadata.?annotations.orValue({}))"
)
_LAUNCHER_LAST = "spec.?launcherCreationPolicy.orValue('') == 'WaitForWorkersReady'"
_STATED = "spec.?runPolicy.?schedulingPolicy.?minAvailable.orValue(0)"
_MPI_AT_ONCE = _replicas("mpiReplicaSpecs", f"k != 'Launcher' || !({_LAUNCHER_LAST})")
_RAY_WORKERS = (
    "spec.?workerGroupSpecs.orValue([]).filter(g, !g.?suspend.orValue(false)).map(g,"
    " math.greatest(1, g.?numOfHosts.orValue(1)) * (g.?minReplicas.orValue(0) > 0 ? g.minReplicas"
    " : math.least(g.?replicas.orValue(0), g.?maxReplicas.orValue(2147483647))))"
)

BUILT_IN = (
    OwnerKind(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        size=f"{_IN_STAGES} ? [] : spec.replicatedJobs.map(j, {_JOBS})",
        later=f"{_IN_STAGES} ? {_STAGES} : []",
        name_label="jobset.sigs.k8s.io/jobset-name",
    ),
    OwnerKind(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        size=f"{_LEADER_FIRST} ? 1 : {_GROUP}",
        later=f"{_LEADER_FIRST} ? [[{{'worker': {_GROUP} - 1}}]] : []",
        name_label="leaderworkerset.sigs.k8s.io/name",
        gang_label="leaderworkerset.sigs.k8s.io/group-index",
    ),
    _kubeflow(
        "PyTorchJob",
        f"has(spec.elasticPolicy) && has(spec.elasticPolicy.minReplicas)"
        f" ? dyn(spec.elasticPolicy.minReplicas) : dyn({_replicas('pytorchReplicaSpecs')})",
    ),
    _kubeflow("TFJob", _replicas("tfReplicaSpecs")),
    _kubeflow("MPIJob", _replicas("mpiReplicaSpecs")),
    OwnerKind(
        "kubeflow.org/v2beta1",
        "MPIJob",
        size=f"{_STATED} > 0 ? [{_STATED} - ({_LAUNCHER_LAST} ? 1 : 0)] : {_MPI_AT_ONCE}",
        later=f"{_LAUNCHER_LAST} ? [[{{'launcher': 1}}]] : []",
        deadline=_DEADLINE,
        name_label="training.kubeflow.org/job-name",
        pod_labels={"training.kubeflow.org/operator-name": "mpi-operator"},
    ),
    OwnerKind("ray.io/v1", "RayCluster", size=f"[1] + {_RAY_WORKERS}"),
    OwnerKind(kind="Spark", gang_label="spark-app-selector"),
    OwnerKind(
        "batch/v1",
        "Job",
        size=_of_a_job("spec"),
        deadline="spec.?activeDeadlineSeconds.orValue(0)",
        opt_in=True,
    ),
    OwnerKind(
        "apps/v1",
        "StatefulSet",
        size="spec.?podManagementPolicy.orValue('') == 'Parallel' ? spec.?replicas.orValue(1) : 1",
        opt_in=True,
    ),
    OwnerKind("apps/v1", "ReplicaSet", size="spec.?replicas.orValue(1)", opt_in=True),
)
"""The first row that makes a gang of a pod wins. A TrainJob has a JobSet, and a RayJob a RayCluster."""


def owner_kinds(configured: Iterable[OwnerKind]) -> list[OwnerKind]:
    """A configured row comes first, and replaces a built-in one for its kind."""
    table: dict[str, OwnerKind] = {}
    for kind in (*configured, *BUILT_IN):
        table.setdefault(kind.link, kind)
    return list(table.values())
