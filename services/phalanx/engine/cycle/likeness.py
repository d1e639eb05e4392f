"""Which jobs of one bucket the constraints can tell apart, so that each sort of job needs just one refusal.

They ask for the same, and differ only in their namespaces and in the labels that carry their names and ids.
"""

from collections.abc import Hashable
from math import inf

from phalanx.engine.state.backlog import Bucket, Row
from phalanx.engine.state.indexes.neighbours import jobs_named_by
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import JOB_LABEL, Job
from phalanx.model.pods.shapes import PodTerm, Spread


class Likeness:
    """For one pass."""

    def __init__(self, state: State, bucket: Bucket) -> None:
        self._state = state
        self._bucket = bucket
        terms: list[PodTerm | Spread] = []
        for shape in bucket.demand.spec.shapes.values():
            terms += [*shape.pod.affinity, *shape.pod.anti_affinity, *shape.pod.spread]
        self._named = {name for term in terms for name in jobs_named_by(term.selector)}
        self._named |= state.indexes.neighbours.named_jobs()
        self._minds_namesakes = any(
            JOB_LABEL in (*term.match_label_keys, *getattr(term, "mismatch_label_keys", ())) for term in terms
        )
        self._longest: dict[Hashable, float] = {}
        """For each sort that was refused: the longest limit with which it still has a chance."""

    def next_with_a_chance(self, refused: Row, longest: float) -> Row | None:
        bucket, is_anonymous = self._bucket, not (self._named or self._minds_namesakes)
        if is_anonymous and bucket.namespace is not None and not self._state.runs.terminating:
            return bucket.after(refused, longest) if longest > -inf else None
        self._longest[self._sort_of(refused.job)] = longest
        for row in bucket.behind(refused):
            if row.limit <= self._longest.get(self._sort_of(row.job), inf):
                return row
        return None

    def _sort_of(self, job: Job) -> Hashable:
        stands_out = job.id in self._state.runs or job.name in self._named or str(job.id) in self._named
        has_namesake = self._minds_namesakes and self._state.indexes.neighbours.has_label(JOB_LABEL, job.name)
        return job.id if stands_out or has_namesake else job.namespace
