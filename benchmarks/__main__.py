"""Runs the chosen rows in rounds. Each round measures bare and then every row, so the sides alternate."""

import argparse
import contextlib
import json
import signal
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import uvloop

from benchmarks import api, deep_queue, engine, first_release, growth, isolation, large_job, live, pools
from benchmarks.stage import staged
from benchmarks.targets import TARGETS, draw, table
from phalanx.runtime.heap import collect_rarely
from phalanx.runtime.logs import configure_logs
from phalanx.sandbox.sandbox import running

ROWS = list(dict.fromkeys(target.row for target in TARGETS))
DEEP_ROWS = {"turn", "memory", "stall", "restart", "views", "arrays"}
NEED_BARE = {"kafka", "intake", "engine", "openb", "victims"}


class Results:
    def __init__(self):
        self.ratios, self.figures = defaultdict(list), defaultdict(list)
        self.bare = None
        """Pods per second, in this round."""

    def ratio(self, key, value):
        self.ratios[key].append(value)
        print(f"  {key}: {value:.3g}", file=sys.stderr)

    def figure(self, name, value):
        self.figures[name].append(value)
        print(f"    {name}: {value:.4g}", file=sys.stderr)
        return value


async def measure(sandbox, folder, options):
    results, rows = Results(), options.rows
    async with contextlib.AsyncExitStack() as stack:
        stage = await stack.enter_async_context(staged(sandbox, folder))
        steps = {
            "kafka": lambda: live.kafka_to_pods(stage, results),
            "native": lambda: live.native_pods(stage, results),
            "latency": lambda: live.one_gang(stage, results),
            "intake": lambda: live.intake(stage, results),
            "api": lambda: api.through_the_api(stage, results),
            "engine": lambda: engine.placing(results),
            "openb": lambda: engine.placing_openb(results, options.openb),
            "victims": lambda: engine.choosing_victims(results),
            "simulate": lambda: first_release.simulating(stage, results),
            "growth": lambda: growth.growing(results),
            "hopeless": lambda: isolation.hopeless_gang(stage, results),
            "tenants": lambda: isolation.tenants(stage, results),
            "queues": lambda: isolation.cluster_queues(stage, results),
            "chain": lambda: isolation.chain(stage, results),
            "compressed": lambda: isolation.compressed(stage, results),
            "large": lambda: large_job.one_change(stage, results),
            "pools": lambda: pools.two_pools(stage, results),
        }
        # The deep queue comes last, so that its two million rows are not there while the others run.
        for group in (
            [row for row in rows if row not in DEEP_ROWS],
            [row for row in rows if row in DEEP_ROWS],
        ):
            is_deep = bool(DEEP_ROWS.intersection(group))
            states = await stack.enter_async_context(deep_queue.prepared(stage, group)) if is_deep else None
            for number in range(options.rounds if group else 0):
                print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
                if NEED_BARE.intersection(group):
                    results.bare = results.figure("Bare, pods per second", await stage.bare())
                if is_deep:
                    await deep_queue.measure(stage, states, results, group)
                for row in [] if is_deep else group:
                    await steps[row]()
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--openb", type=Path, help="the folder of the openb trace's two CSV files")
    parser.add_argument("--chart", type=Path, help="draw the results to this PNG file")
    parser.add_argument("--json", type=Path, help="write each round's values to this file")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is called {', '.join(unknown)}")
    if "openb" in options.rows and not options.openb:
        parser.error("the row openb needs --openb FOLDER")
    options.rows = options.rows or [row for row in ROWS if row != "openb" or options.openb]
    configure_logs("error")
    collect_rarely()  # As in every process of the product, since the engine's rows run in this one.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="phalanx-bench-") as name:
        folder = Path(name)
        (folder / "empty.yaml").write_text("nodes: []\n")
        with running(
            folder / "sandbox", cluster=folder / "empty.yaml", services=False, kubelets=False
        ) as sandbox:
            results = uvloop.run(measure(sandbox, folder, options))
    print(table(results.ratios, results.figures))
    if options.json:
        options.json.write_text(json.dumps({"ratios": results.ratios, "figures": results.figures}))
    if options.chart:
        draw(results.ratios, options.chart)


main()
