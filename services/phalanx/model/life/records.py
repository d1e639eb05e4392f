"""Jobs, pods and events as they are stored. Their state changes only through this package.

Times are seconds since 1970, by the database's clock.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.devices.devices import Grant
from phalanx.model.errors import PodsUnread
from phalanx.model.jobs.arrays import NO_INDEX, Tasks
from phalanx.model.jobs.commands import JobKey, Rejection, Source
from phalanx.model.jobs.gangs import Gang
from phalanx.model.jobs.slots import NO_SLOTS, Slot, Slots
from phalanx.model.life.rules import deadline
from phalanx.model.pods.resources import Amounts


class JobState(StrEnum):
    PENDING = "pending"
    STARTING = "starting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class PodState(StrEnum):
    WAITING = "waiting"
    """A native pod that exists and has no node. While it has a `reason`, it is given none."""
    HELD = "held"
    PLACED = "placed"
    """It has a node in the plan, and the binder has yet to create or bind it."""
    STARTING = "starting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ON_A_NODE = frozenset({PodState.PLACED, PodState.STARTING, PodState.RUNNING})


class Stop(StrEnum):
    EVICT = "evict"
    HALT = "halt"
    """End its containers and leave the pod, with its logs."""
    DELETE = "delete"
    FORCE = "force"
    """Its node is gone or unreachable, so no kubelet will confirm the deletion."""


class Blame(StrEnum):
    """Whose fault it is that a pod ended."""

    NOBODY = "nobody"
    """It succeeded."""
    JOB = "job"
    PEER = "peer"
    """It failed because it had lost a peer."""
    OVERTAKEN = "overtaken"
    """Its kubelet refused it because the node had changed since we planned."""
    REFUSED = "refused"
    """Its kubelet refused it for any other reason."""
    TAKEN = "taken"
    """Someone meant to end it: a shutdown, a drain, a deletion."""
    CRASHED = "crashed"
    """Its node rebooted, went silent or ran out of memory or disk."""


class Reason(StrEnum):
    """Why a job or pod is in its state, where the engine is not the cause. Part of the views."""

    QUEUED = "Queued"
    HELD = "Held"
    DEPENDENCY = "Dependency"
    DEPENDENCY_FAILED = "DependencyFailed"
    NOT_BEFORE = "NotBefore"
    ARRAY_AT_MAX = "ArrayAtMax"
    TASKS_FAILED = "TasksFailed"
    RETRYING = "Retrying"
    RESOURCE_QUOTA = "ResourceQuota"
    REPLANNED = "Replanned"
    EVICTED = "Evicted"
    POD_LOST = "PodLost"
    POD_FAILED = "PodFailed"
    POD_REFUSED = "PodRefused"
    RESTARTING = "Restarting"
    RESTART_LIMIT = "RestartLimit"
    REPAIRING = "Repairing"
    REPAIR_TIMEOUT = "RepairTimeout"
    START_TIMEOUT = "StartTimeout"
    TIME_LIMIT = "TimeLimit"
    CLUSTER_SILENT = "ClusterSilent"
    API_ERROR = "ApiError"
    CANCELLED = "Cancelled"
    COMPLETED = "Completed"


class Event(Struct, frozen=True, gc=False):
    type: str
    at: float
    job_id: int | None = None
    namespace: str = ""
    name: str = ""
    run_id: str = ""
    seq: int = 0
    attempt: int = 0
    state: str = ""
    reason: str = ""
    message: str = ""
    request_id: str = ""
    array_index: int | None = None


class Wish(Struct, frozen=True):
    """An update that waits for the scheduler's verdict."""

    time_limit_seconds: int
    replicas: Mapping[str, int]
    request_id: str
    source: Source


class Outcome(Struct, frozen=True, gc=False):
    """How a pod went, as evidence about its node."""

    node: str
    slot: Slot
    blame: Blame | None
    """None when it has only begun to run."""
    uses_devices: bool
    image: str = ""
    detail: str = ""


@dataclass(slots=True, eq=False)
class PodRecord:
    id: int
    """The placement's id, never reused. 0 until it is stored."""
    job_id: int
    attempt: int
    role: str
    index: int
    state: PodState
    requests: Amounts
    name: str = ""
    uid: str | None = None
    node: str | None = None
    node_type: str = ""
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    placed_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    """Set exactly when it no longer takes room."""
    stop: Stop | None = None
    """Set once it is wanted gone."""
    stop_sent: bool = False
    lost: bool = False
    """It stops through no wish of ours, or failed."""
    leases: int = 0
    """Counts the binders' leases, so that a late answer is told from the current one."""
    busy_until: float | None = None
    """No binder may lease it before then."""
    doubt_until: float | None = None
    """A create or bind had no answer, and may take effect until then."""
    ground: str | None = None
    for_job_id: int | None = None
    for_namespace: str | None = None
    for_job: str | None = None
    evict_until: float | None = None
    """When an eviction that Kubernetes keeps refusing, or a halt with no effect, is given up."""
    evicted_at: float | None = None
    protected_until: float | None = None
    kept: bool = False
    """It keeps its slot's room for a restart: an old pod that is stopping, or a new one not yet created."""
    devices: tuple[Grant, ...] = ()
    cluster: str = DEFAULT_CLUSTER
    """Its job's, when it is stored."""

    @property
    def slot(self) -> Slot:
        return self.role, self.index

    @property
    def is_member(self) -> bool:
        return self.stop is None and self.state in ON_A_NODE

    @property
    def is_leaving(self) -> bool:
        return self.stop is not None and self.state in ON_A_NODE

    @property
    def may_stay(self) -> bool:
        """Its eviction is not accepted yet, and may never be."""
        return self.stop is Stop.EVICT and not self.stop_sent and self.state in ON_A_NODE

    @property
    def is_present(self) -> bool:
        """It counts toward its gang's minimum."""
        return self.is_member or self.may_stay or self.kept

    @property
    def is_unwanted(self) -> bool:
        """A native pod with no node, whose job we have ended."""
        return self.stop is not None and self.state is PodState.WAITING

    @property
    def is_unplaced(self) -> bool:
        return self.state in (PodState.WAITING, PodState.HELD)


class Steady(Struct, frozen=True):
    """What a large job's row says of its unfinished pods, so that a change need not look at them all."""

    version: int
    running: int
    """The job's at the time. A worker of an earlier release changes a job and not this list."""
    slots: Slots
    samples: tuple[tuple[int, ...], ...]
    """For each role with steady pods, the ids of a few."""
    others: tuple[int, ...]
    """The ids of the pods that are not steady."""


@dataclass(slots=True, eq=False)
class JobRecord:
    id: int
    namespace: str
    name: str
    pool: str
    queue: str
    priority: int
    submitted_at: float
    gang: Gang
    run_id: str = ""
    origin: str = ""
    """Empty for a job from Kafka. For native pods, it tells this job from any other of the same name."""
    fingerprint: bytes = b""
    owner: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    time_limit_seconds: int | None = None
    start_timeout_seconds: int | None = None
    retries: int = 0
    retries_used: int = 0
    setbacks: int = 0
    """Failures, losses and refusals of late. Each one lengthens the next backoff."""
    version: int = 0
    """Rises with every change that the engine can see."""
    seq: int = 0
    attempt: int = 1
    state: JobState = JobState.PENDING
    reason: str = ""
    message: str = ""
    started_at: float | None = None
    finished_at: float | None = None
    done: Slots = NO_SLOTS
    resting: frozenset[Slot] = frozenset()
    """Lost pods whose replacements wait for `not_before`."""
    running: int = 0
    succeeded: int = 0
    held: bool = False
    waiting_for: tuple[str, ...] = ()
    """Its conditions that do not hold yet. An array also keeps those that are for each of its tasks."""
    obstacle: tuple[str, str] | None = None
    """The reason and message of whatever else keeps native pods from being scheduled."""
    not_before: float | None = None
    draining_until: float | None = None
    """The next attempt waits for the pods of the last to go, but no longer than this."""
    blocked: bool = False
    broken_since: float | None = None
    hold_until: float | None = None
    vetted: bool = False
    """Kubernetes would accept the pods that room is held for, so evictions for them are of use."""
    has_service: bool = False
    live: bool = True
    """Its scheduler needs it: it is unfinished and not parked, or has pods that still take room."""
    due_at: float | None = None
    """When a timer runs out, or work for a binder is overdue."""
    cleanup_at: float | None = None
    restarts_whole: bool = False
    """A fixed gang of a framework, whose pods cannot take in a lone replacement."""
    suspect_until: float | None = None
    """A pod has failed, and until then that may turn out to be the doing of a peer's node."""
    suspicion: str = ""
    """What to say of that pod if it does not."""
    lost_at: float | None = None
    """When it last lost a pod that its peers may have been talking to."""
    crashes: int = 0
    """How often in a row a node's crash has broken its gang."""
    avoided: tuple[str, ...] = ()
    """The keys of the nodes where its pods failed first, or were refused. The latest is last."""
    priority_override: int | None = None
    """From a `reprioritize` command. It wins over what a native job's objects say."""
    limit_is_advice: bool = False
    """Its time limit is one that Kubernetes enforces, and that we only plan by."""
    controllers: tuple[str, ...] | None = None
    """The UIDs of the controllers of a native job's latest pods. None until they are known."""
    tasks: Tasks | None = None
    """Set on an array's own record, which never has pods."""
    array_id: int | None = None
    array_index: int = NO_INDEX
    parked: bool = False
    warn_seconds: int | None = None
    is_warned: bool = False
    max_requeues: int | None = None
    requeues: int = 0
    queued_at: float | None = None
    """When it last joined the back of its priority, if that was after its submit."""
    wish: Wish | None = None
    owner_verified: bool = False
    notify: Mapping[str, tuple[str, ...]] | None = None
    """By webhook, the types of event to send. Fixed at its submit, so that all workers agree on them."""
    cluster: str = DEFAULT_CLUSTER
    """Where all its unfinished pods are, or its last ones were."""
    unknown_since: float | None = None
    """Its cluster is silent."""
    leftovers_in: tuple[str, ...] = ()
    """The clusters in which we have made something for it that is yet to be cleaned up."""
    steady: Steady | None = None
    stored_gang: int = 0
    """The id under which its gang was read."""
    pods: list[PodRecord] = field(default_factory=list)
    """Those that were unfinished when the job was read, and any added since."""
    unread: Slots = NO_SLOTS
    """The steady pods that `pods` leaves out.

    It keeps some of each role, so only a rule that counts or stops them needs to look here.
    """
    events: list[Event] = field(default_factory=list)
    """Those added since the job was read."""
    outcomes: list[Outcome] = field(default_factory=list)
    """Likewise. They are not stored."""
    refusals: list[tuple[Source, Rejection]] = field(default_factory=list)
    """Likewise: of its wishes."""

    @property
    def key(self) -> JobKey:
        return JobKey(self.namespace, self.name, self.run_id)

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def deadline(self) -> float:
        """When we end it."""
        return deadline(self.started_at, None if self.limit_is_advice else self.time_limit_seconds)

    @property
    def warned_at(self) -> float:
        return self.deadline - (self.warn_seconds or 0)

    @property
    def members(self) -> list[PodRecord]:
        return [pod for pod in self.pods if pod.is_member]

    @property
    def present(self) -> list[PodRecord]:
        return [pod for pod in self.pods if pod.is_present]

    @property
    def all_pods(self) -> list[PodRecord]:
        """For a rule that may stop steady pods."""
        if self.unread:
            raise PodsUnread
        return self.pods

    @property
    def is_paused(self) -> bool:
        """It keeps its room while none of its pods may run."""
        return any(pod.kept for pod in self.pods)


@dataclass(frozen=True, slots=True)
class Moment:
    """The time of a change, and the settings that timers are made from."""

    now: float
    backoff_seconds: float = 10
    max_backoff_seconds: float = 300
    repair_seconds: float = 60
    pod_seconds: float = 3600
    failed_pod_seconds: float = 86400
    blame_seconds: float = 60
    max_restarts: int = 5


def storable(text: str, most: int = 2000) -> str:
    """Text from outside, cut short and without what Postgres cannot hold."""
    return text[:most].replace("\0", "\ufffd").encode(errors="replace").decode()
