"""The room that a broken gang needs is kept from other jobs, also while its replacements do not exist."""

from collections.abc import Sequence

from phalanx.engine.placement.fit import fit_avoiding, staying
from phalanx.engine.placement.mixes import most_that_fit
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.runs import HELD, Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Role


def free_kept_room(state: State) -> None:
    """Each cycle chooses that room anew."""
    for run in list(state.keeping.values()):
        state.free_kept_room(run)


def keep_room_for_repairs(state: State, now: float) -> None:
    """A gang whose replacements exist needs none of this, since they go first."""
    for job_id, run in state.runs.broken.items():
        row = state.backlog.rows.get(job_id)
        if row and not (row.bucket.demand.asks or run.blocked):
            missing = {name: size - run.have.get(name, 0) for name, size in run.spec.sizes.items()}
            if asks := run.spec.minimum(run.have, missing, running=True).asks:
                _keep(state, Unit(state, row, now), run, asks, now)


def _keep(state: State, unit: Unit, run: Run, asks: Sequence[Ask], now: float) -> None:
    """For all that it lacks, or else for as much of that as there is room."""

    def place(ask: Ask) -> list[int] | None:
        over_cap = unit.caps_hit(ask, later=True)
        return None if over_cap else fit_avoiding(state, unit, ask, state.nodes.later(), staying)

    def keep(ask: Ask) -> bool:
        roles = [role for role, count in ask.roles for _ in range(count)]
        if placed := place(ask):
            pods = [
                Pod(run, role, run.spec.shapes[role.name], (role.name, -1), node, now, HELD)
                for role, node in zip(roles, placed, strict=True)
            ]
            state.keep_room(run, pods)
        return bool(placed)

    def keep_some(role: Role, most: int) -> None:
        if count := most_that_fit(most, lambda count: bool(place(run.spec.ask([(role, count)])))):
            keep(run.spec.ask([(role, count)]))

    if not any(map(keep, asks)):
        for role, count in asks[0].roles:
            keep_some(role, count)
