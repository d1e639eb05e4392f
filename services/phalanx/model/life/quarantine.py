"""When a node is to blame for what fails on it, and how long it then gets no new pods."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from phalanx.model.clusters import cluster_of, name_of
from phalanx.model.life.records import Blame, JobRecord, Outcome

LIFT_ANNOTATION = "phalanx/quarantine-lifted"

_REMEMBERED_SECONDS = 3600
_REFORMED_SECONDS = 86400
"""A node that has behaved for this long begins again with the shortest quarantine."""
_MOST_STRIKES = 32
_ONE_CRASH_SECONDS = 60
_REFUSES_EVERYONE = ("UnexpectedAdmissionError", "Evicted")
"""A broken device plugin, and a lack of memory or disk. Other refusals depend on what the pod asks for."""


@dataclass(frozen=True, slots=True)
class QuarantinePolicy:
    seconds: float = 300
    """The first quarantine of a node. Each further one is twice as long. 0 turns quarantines off."""
    max_seconds: float = 86400
    failures: int = 3
    """How many unrelated jobs must fail on a node in a row."""
    max_fraction: float = 0.2
    """Of a pool's nodes of one kind."""

    def most_of(self, nodes: int) -> int:
        """How many of so many like nodes may be in quarantine at once: at least one, and never all."""
        return min(max(1, int(nodes * self.max_fraction)), nodes - 1) if self.seconds else 0


@dataclass(frozen=True, slots=True)
class Quarantine:
    """A node's latest one, which may be over."""

    until: float = 0
    cause: str = ""
    """Empty once it is over."""
    count: int = 0
    """How many it has had in a row."""
    lift_mark: str = ""
    """The node's lift annotation when it began. Any other value lifts it."""

    def followed(self, policy: QuarantinePolicy, now: float, cause: str, lift_mark: str) -> "Quarantine":
        count = self.count if now - self.until < _REFORMED_SECONDS else 0
        seconds = min(policy.seconds * 2.0 ** min(count, 30), policy.max_seconds)
        return Quarantine(now + seconds, cause, count + 1, lift_mark)


@dataclass(frozen=True, slots=True)
class _Strike:
    job_id: int
    user: tuple[str, str]
    outcome: Outcome
    counts_from: float
    """Later than it happened, while a peer's node may yet turn out to be the cause."""


class _Whereabouts:
    """The last few nodes on which something happened to a job or an image."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, dict[str, float]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._nodes

    def note(self, key: Hashable, node: str, now: float) -> None:
        nodes = self._nodes.pop(key, {})
        nodes.pop(node, None)
        self._nodes[key] = dict([*nodes.items()][-1:]) | {node: now}

    def elsewhere(self, key: Hashable, node: str) -> bool:
        return any(other != node for other in self._nodes.get(key, ()))

    def forget_before(self, time: float) -> None:
        while self._nodes and max(self._nodes[key := next(iter(self._nodes))].values()) < time:
            del self._nodes[key]


class Strikes:
    """The failures on each node since its last success, and how the same jobs and images fared elsewhere."""

    def __init__(self) -> None:
        self._by_node: dict[str, deque[_Strike]] = {}
        self._failed, self._ran, self._worked = _Whereabouts(), _Whereabouts(), _Whereabouts()

    def take(self, job: JobRecord, now: float) -> None:
        for outcome in job.outcomes:
            if outcome.blame in (None, Blame.NOBODY):
                self._take_good(job, outcome, now)
            elif outcome.blame is not Blame.PEER:
                self._take_bad(job, outcome, now)

    def _take_good(self, job: JobRecord, outcome: Outcome, now: float) -> None:
        node, pod = outcome.node, (job.id, outcome.slot)
        if pod in self._failed:
            self._ran.note(pod, node, now)
        if outcome.blame is Blame.NOBODY:
            self._worked.note(outcome.image, node, now)
            if pod in self._failed:
                self._worked.note(pod, node, now)
            # That a pod without devices ran well says nothing about the node's devices.
            self._keep(node, lambda strike: strike.outcome.uses_devices and not outcome.uses_devices)

    def _take_bad(self, job: JobRecord, outcome: Outcome, now: float) -> None:
        if outcome.blame in (Blame.CRASHED, Blame.TAKEN):
            for node in (name_of(key) for key in job.avoided if cluster_of(key) == job.cluster):
                self._keep(node, lambda strike: strike.job_id != job.id or strike.counts_from <= now)
        if outcome.blame is not Blame.TAKEN:
            strike = _Strike(job.id, (job.namespace, job.owner), outcome, job.suspect_until or now)
            self._by_node.setdefault(outcome.node, deque(maxlen=_MOST_STRIKES)).append(strike)
            for key in (job.id, (job.id, outcome.slot), outcome.image):
                self._failed.note(key, outcome.node, now)

    def _keep(self, node: str, stays: Callable[[_Strike], bool]) -> None:
        if strikes := [*filter(stays, self._by_node.pop(node, ()))]:
            self._by_node[node] = deque(strikes, _MOST_STRIKES)

    def forget(self, node: str) -> None:
        self._by_node.pop(node, None)

    def bad_nodes(self, policy: QuarantinePolicy, now: float) -> Iterator[tuple[str, str]]:
        """Each with the cause, for people."""
        oldest = now - _REMEMBERED_SECONDS
        for whereabouts in (self._failed, self._ran, self._worked):
            whereabouts.forget_before(oldest)
        for node in list(self._by_node):
            self._keep(node, lambda strike: strike.counts_from >= oldest)
            strikes = [strike for strike in self._by_node.get(node, ()) if strike.counts_from <= now]
            if refusal := next(filter(self._proves_a_refusal, strikes), None):
                yield node, f"it refused a pod that then ran elsewhere: {refusal.outcome.detail}"
            elif (count := len({*map(self._witness, strikes)} - {None})) >= policy.failures:
                yield (
                    node,
                    f"{count} unrelated pods failed on it in a row; the last: {strikes[-1].outcome.detail}",
                )

    def _proves_a_refusal(self, strike: _Strike) -> bool:
        outcome = strike.outcome
        return (
            outcome.blame is Blame.REFUSED
            and outcome.detail.startswith(_REFUSES_EVERYONE)
            and self._ran.elsewhere((strike.job_id, outcome.slot), outcome.node)
        )

    def _witness(self, strike: _Strike) -> Hashable | None:
        """Strikes that may share a cause besides the node have one witness. What fails anywhere has none."""
        node, image, blame = strike.outcome.node, strike.outcome.image, strike.outcome.blame
        cleared = self._ran if blame in (Blame.REFUSED, Blame.OVERTAKEN) else self._worked
        if blame is not Blame.CRASHED and cleared.elsewhere((strike.job_id, strike.outcome.slot), node):
            return strike.job_id
        if self._failed.elsewhere(strike.job_id, node):
            return None
        if blame is Blame.CRASHED:
            return blame, strike.counts_from // _ONE_CRASH_SECONDS
        if self._worked.elsewhere(image, node):
            return strike.user, image
        return None if self._failed.elsewhere(image, node) else image
