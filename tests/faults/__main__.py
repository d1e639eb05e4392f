"""`make faults`: every kind of fault under load, then the takeover times. Exits 1 on a violation."""

import argparse
import asyncio
import os
import pickle
import sys
import time
from collections import Counter

from tests.faults.replicated.network import leave_the_machine
from tests.faults.replicated.programs import download_programs
from tests.faults.replicated.stack import replicated
from tests.faults.standalone import folder_for_a_run, sandbox_in
from tests.faults.storm import run_storm
from tests.faults.takeovers import measure_takeovers
from tests.rig.installation import installed


def report(result, tell):
    views = result.evidence.views
    jobs = Counter(f"{job['source']} {job['state']}" for job in views["jobs"])
    tell(f"{result.injected.total()} faults of {len(result.injected)} kinds")
    tell(str(dict(Counter(name.partition(":")[0] for name in sorted(result.injected.elements())))))
    tell(f"{len(result.evidence.commands)} messages; jobs: {dict(sorted(jobs.items()))}")
    tell(
        ", ".join(
            f"{len(views[view])} {view}" for view in ("pods", "preemptions", "rejections", "job_events")
        )
    )
    tell("\n".join([f"{len(result.violations)} violations", *result.violations]))


async def main(sandbox, folder, options, stack=None):
    began = time.monotonic()

    def tell(line):
        print(f"{time.monotonic() - began:5.0f} s {line}", flush=True)

    async with installed(sandbox, folder) as phalanx:
        result = await run_storm(
            phalanx,
            options.seed,
            stack=stack,
            at_least=options.faults,
            most_seconds=60 * options.minutes,
            tell=tell,
        )
        report(result, tell)
    if result.violations:
        (folder / "evidence.pickle").write_bytes(pickle.dumps(result.evidence))
        return False
    if not options.takeovers:
        return True
    (folder / "takeovers").mkdir()
    async with installed(sandbox, folder / "takeovers") as phalanx:
        for service, seconds in (await measure_takeovers(phalanx, options.takeovers)).items():
            tell(f"takeover of a killed {service}: {', '.join(f'{each:.1f} s' for each in seconds)}")
    return True


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200, help="at least so many")
parser.add_argument("--minutes", type=float, default=float("inf"), help="begin no fault after so long")
parser.add_argument("--takeovers", type=int, default=3, help="of each service")
parser.add_argument("--single", action="store_true", help="on one of each server, which needs no root")
arguments = parser.parse_args()
if not arguments.single:
    if os.geteuid() != 0:
        parser.error("the replicated stack needs root; without it, pass --single")
    download_programs()
    leave_the_machine()
with folder_for_a_run() as place:
    if arguments.single:
        with sandbox_in(place) as plain:
            held = asyncio.run(main(plain, place, arguments))
    else:
        with replicated(place, arguments.seed) as replicas:
            held = asyncio.run(main(replicas.sandbox, place, arguments, replicas))
    if not held:
        sys.exit(1)
