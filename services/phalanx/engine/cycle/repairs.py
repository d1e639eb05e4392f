"""The room that a broken gang needs is kept from other jobs, also while its replacements do not exist."""

from collections.abc import Sequence

from phalanx.engine.backfill.heads import Admission
from phalanx.engine.placement.device_types import as_placed
from phalanx.engine.placement.fit import fit_avoiding, staying
from phalanx.engine.placement.mixes import most_that_fit
from phalanx.engine.placement.seating import seats_for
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
            if asks := run.spec.minimum(run.have, missing, running=True, device_type=run.device_type).asks:
                _keep_for_repair(state, Unit(state, row, now), run, asks, now)


def keep(state: State, run: Run, ask: Ask, admission: Admission, now: float) -> None:
    devices = [seat.devices for seat in admission.seats] or [()] * ask.size
    places = zip(ask.pods(), admission.placed, devices, strict=True)
    state.keep_room(
        run,
        [
            Pod(run, role, of, (role.name, -1), node, now, HELD, devices=own)
            for (role, of), node, own in places
        ],
    )


def _keep_for_repair(state: State, unit: Unit, run: Run, asks: Sequence[Ask], now: float) -> None:
    """For all that it lacks, or else for as much of that as there is room."""

    def place(ask: Ask) -> Admission | None:
        room = state.nodes.later()
        placed = fit_avoiding(state, unit, ask, room, staying)
        if not placed or unit.caps_hit(as_placed(state, ask, placed), later=True):
            return None
        seats = seats_for(state, ask, placed, room, staying)
        return None if seats is None else Admission(placed, (), seats)

    def keeps(ask: Ask) -> bool:
        if admission := place(ask):
            keep(state, run, ask, admission, now)
        return bool(admission)

    def keep_some(role: Role, most: int) -> None:
        def ask_for(count: int) -> Ask:
            return run.spec.ask([(role, count)]).of_type(run.device_type)

        if count := most_that_fit(most, lambda count: bool(place(ask_for(count)))):
            keeps(ask_for(count))

    if not any(map(keeps, asks)):
        for role, count in asks[0].roles:
            keep_some(role, count)
