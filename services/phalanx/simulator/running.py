"""`phalanx simulate`, from the input file to every output."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phalanx.model.errors import InvalidInput
from phalanx.simulator.clock import simulate
from phalanx.simulator.history import History
from phalanx.simulator.json_output import event_line, result_json
from phalanx.simulator.measures import measure
from phalanx.simulator.outcome import OnEvent, PodEvent
from phalanx.simulator.progress import progress
from phalanx.simulator.sources import Options, read_workload

_PICTURES = (".png", ".svg", ".pdf")


def run(path: Path, options: Options, as_json: bool, events: Path | None, plot: Path | None) -> None:
    """rich and matplotlib are imported only for the outputs that need them, to keep small runs quick."""
    _check_outputs(
        events,
        plot,
        [given for given in (path, options.config, options.guarantees, options.cluster) if given],
    )
    workload = read_workload(path, options)
    for note in workload.notes:
        print(f"note: {note}", file=sys.stderr)
    history = History(workload)
    with _logging(events, history.record) as on_event, progress(len(workload.arrivals), sys.stderr) as shown:
        outcome = simulate(workload, on_event, shown)
    measures = measure(workload, outcome, history)
    if as_json:
        print(result_json(outcome, measures))
    else:
        from phalanx.simulator.table_output import print_table

        print_table(outcome, measures)
    if plot:
        from phalanx.simulator.plot import draw

        with _writing("--plot", plot):
            draw(plot, path.name, measures.resource, history, outcome)


def _check_outputs(events: Path | None, plot: Path | None, inputs: list[Path]) -> None:
    """Before the run, which may be long."""
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InvalidInput(
            "--plot", f"{plot} is no picture's name; end it with one of {', '.join(_PICTURES)}"
        )
    if plot and importlib.util.find_spec("matplotlib") is None:
        raise InvalidInput("--plot", "needs matplotlib; install Phalanx with its extra: phalanx[plot]")
    for option, output in (("--events", events), ("--plot", plot)):
        if output and not output.parent.is_dir():
            raise InvalidInput(option, f"the folder {output.parent} does not exist")
        if output and output.resolve() in [path.resolve() for path in inputs]:
            raise InvalidInput(option, f"{output} is an input, and would be overwritten; name another file")


@contextmanager
def _logging(path: Path | None, record: OnEvent) -> Iterator[OnEvent]:
    if path is None:
        yield record
        return
    with _writing("--events", path), path.open("w", encoding="utf-8") as log:

        def on_event(event: PodEvent) -> None:
            record(event)
            log.write(event_line(event))

        yield on_event


@contextmanager
def _writing(option: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(option, f"{path} cannot be written: {error.strerror}") from None
