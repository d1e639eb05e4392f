"""The order in which victims are chosen."""

from collections.abc import Iterator

import numpy as np

from phalanx.engine.eviction.candidates import Candidates
from phalanx.engine.eviction.clearing import Option
from phalanx.engine.state.indexes import pod_table as fact
from phalanx.engine.state.indexes.pod_table import PodTable
from phalanx.engine.state.room import Ints

_CHUNK = 128


class Preference:
    """Loans, then lower priority, then surplus over whole gangs, then the least work lost, in pod-seconds.

    Ties go to the job with fewer pods, then the later submit time, then the higher index and id.
    """

    def __init__(self, pod_table: PodTable, candidates: Candidates, now: float) -> None:
        self._pod_table = pod_table
        entries = np.concatenate(
            [candidates.entries[candidates.surplus], candidates.entries[candidates.whole]]
        )
        is_whole = np.arange(len(entries)) >= np.count_nonzero(candidates.surplus)
        facts = pod_table.facts.take(entries, axis=1)
        pods = np.where(is_whole, facts[fact.JOB_PODS], 1)
        work = pods * now - np.where(is_whole, facts[fact.JOB_SINCE], facts[fact.SINCE])
        is_loan = np.where(is_whole, facts[fact.JOB_LOAN], facts[fact.LOAN])
        tier = 2 * facts[fact.PRIORITY] + is_whole - 2.0**40 * is_loan
        order = np.lexsort(
            (-facts[fact.JOB_ID], -facts[fact.INDEX], -facts[fact.SUBMITTED_AT], pods, work, tier)
        )
        self.entries: Ints = entries[order]
        """PodTable entries, by rank. A pod of an elastic job is here twice."""
        self.nodes: Ints = facts[fact.NODE, order].astype(np.int64)
        self._whole = is_whole[order]

    def options(self, ranks: Ints) -> Iterator[Option]:
        for start in range(0, len(ranks), _CHUNK):
            chunk = ranks[start : start + _CHUNK]
            rows = zip(chunk.tolist(), self.entries[chunk].tolist(), self._whole[chunk].tolist(), strict=True)
            for rank, entry, whole in rows:
                yield Option(rank, self._pod_table.pod(entry), whole)
