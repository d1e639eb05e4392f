"""`make faults`: every kind of fault under load, then the takeover times. Exits 1 on a violation."""

import argparse
import asyncio
import sys
import time
from collections import Counter

from tests.faults.standalone import sandbox_and_folder
from tests.faults.storm import run_storm
from tests.faults.takeovers import measure_takeovers
from tests.rig.installation import installed


def report(result, tell):
    views = result.evidence.views
    jobs = Counter(f"{job['source']} {job['state']}" for job in views["jobs"])
    tell(f"{result.injected.total()} faults of {len(result.injected)} kinds")
    tell(f"{len(result.evidence.commands)} messages; jobs: {dict(sorted(jobs.items()))}")
    tell(
        ", ".join(
            f"{len(views[view])} {view}" for view in ("pods", "preemptions", "rejections", "job_events")
        )
    )
    tell("\n".join([f"{len(result.violations)} violations", *result.violations]))


async def main(sandbox, folder, options):
    began = time.monotonic()

    def tell(line):
        print(f"{time.monotonic() - began:5.0f} s {line}", flush=True)

    async with installed(sandbox, folder) as phalanx:
        result = await run_storm(phalanx, options.seed, at_least=options.faults, tell=tell)
        report(result, tell)
    if result.violations:
        return False
    (folder / "takeovers").mkdir()
    async with installed(sandbox, folder / "takeovers") as phalanx:
        for service, seconds in (await measure_takeovers(phalanx, options.takeovers)).items():
            tell(f"takeover of a killed {service}: {', '.join(f'{each:.1f} s' for each in seconds)}")
    return True


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200, help="at least so many")
parser.add_argument("--takeovers", type=int, default=3, help="of each service")
arguments = parser.parse_args()
with sandbox_and_folder() as place:
    if not asyncio.run(main(*place, arguments)):
        sys.exit(1)
