"""The room that will be free at a later time, if every running job lasts to its limit."""

from collections.abc import Collection
from math import inf

import numpy as np

from phalanx.engine.placement.packing import capacity
from phalanx.engine.state.accounts import Account, User
from phalanx.engine.state.indexes import pod_table as fact
from phalanx.engine.state.room import Ints, slots
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Presence


class Forecast:
    """Valid until a pod starts or ends. The pods in `without` count as gone from the start."""

    def __init__(self, state: State, now: float, without: Collection[Pod] = ()) -> None:
        self._state = state
        self._pod_table = pod_table = state.indexes.pod_table.refresh()
        ends = np.maximum(pod_table.facts[fact.ENDS_AT], now)
        for run in {pod.run for pod in without}:
            ends[[entry for entry in pod_table.entries[run] if pod_table.pods[entry] in without]] = now
        ending = (ends < inf).nonzero()[0]
        self._entries = ending[ends[ending].argsort(kind="stable")]
        self._ends = ends[self._entries]
        self._room = state.nodes.physical - state.nodes.held
        self._ended = 0
        self._now = now

    def times(self) -> list[float]:
        """Now, and each time at which room is freed."""
        return sorted({self._now, *self._ends.tolist()})

    def first_with_room(self, shape: Shape, count: int) -> float | None:
        """The first of those times at which the nodes' slots for the shape add up to this count."""
        state = self._state
        room = state.nodes.physical - state.nodes.held
        lacking = count - int(capacity(state, shape, room, None).sum())
        if lacking <= 0:
            return self._now
        turns, columns, before, after = self._pod_table.leave_in_turn(room, self._entries)
        fitting, opened = slots(np.concatenate([before, after], axis=1), shape.needs), np.empty_like(turns)
        opened[turns] = (fitting[len(turns) :] - fitting[: len(turns)]) * state.node_set(shape).usable.take(
            columns
        )
        last = int(opened.cumsum().searchsorted(lacking))
        return max(self._now, self._ends.item(last)) if last < len(turns) else None

    def room(self, at: float) -> Ints:
        """Valid until the next call."""
        ended = int(self._ends.searchsorted(at, "right"))
        if ended != self._ended:
            low, high = sorted((ended, self._ended))
            self._pod_table.give_back(self._room, self._entries[low:high], 1 if ended > self._ended else -1)
            self._ended = ended
        return self._room

    def headroom(self, account: Account, resource: str, at: float) -> int:
        ended = self._entries[: self._ends.searchsorted(at, "right")]
        if isinstance(account, User):
            ended = ended[np.isin(self._pod_table.facts[fact.JOB_ID, ended], self._jobs_of(account))]
        else:
            under = np.array([account in other.path for other in self._state.accounts.all])
            ended = ended[under[self._pod_table.facts[fact.QUEUE, ended].astype(np.int64)]]
        row = self._state.nodes.resources.get(resource)
        freed = 0 if row is None else int(self._pod_table.charges[row, ended].sum())
        return account.max[resource] - account.used[resource] - account.leaving[resource] + freed

    def _jobs_of(self, user: User) -> list[int]:
        leaving = self._state.runs.terminating.items()
        return [*user.jobs, *(job_id for job_id, run in leaving if user in run.users)]


def lasts_beyond(pod: Pod, at: float) -> bool:
    if pod.presence is Presence.LEAVING:
        return pod.overdue or pod.gone_at is None or pod.gone_at > at
    return pod.run.ends_at > at
