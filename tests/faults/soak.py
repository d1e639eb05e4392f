"""`make soak`: one process of each service under a steady load. Exits 1 unless their memory stays flat."""

import argparse
import asyncio
import sys
import time
from statistics import median

import psutil

from tests.faults.crew import PATIENCE_SECONDS
from tests.faults.standalone import folder_for_a_run, sandbox_in
from tests.faults.trial import trying
from tests.rig.installation import SERVICES, installed

_RETENTION = dict.fromkeys(("jobSeconds", "eventSeconds", "rejectionSeconds"), 60)
_RETENTION |= dict.fromkeys(("podSeconds", "failedPodSeconds"), 10)
_MOST_GROWTH = 0.02
"""From the second quarter of the run to the last. The first fills caches and the retention window."""


async def soak(phalanx, load, minutes):
    """Each service's resident memory in MiB, once a second."""
    phalanx.configure(retention=_RETENTION)
    stopping = asyncio.Event()
    processes = {name: phalanx.spawn(name) for name in SERVICES}
    await phalanx.until(lambda: phalanx.sql("SELECT FROM workers HAVING count(*) = 4"), PATIENCE_SECONDS)
    samples = {name: [] for name in SERVICES}
    async with asyncio.TaskGroup() as group:
        group.create_task(load.run(stopping))
        began, accepted = time.monotonic(), 0
        for minute in range(1, minutes + 1):
            while time.monotonic() < began + 60 * minute:
                await asyncio.sleep(1)
                for name, process in processes.items():
                    assert process.poll() is None, process.log.read_text()[-3000:]
                    samples[name].append(psutil.Process(process.pid).memory_info().rss / 2**20)
            (jobs,) = await phalanx.sql("SELECT max(job_id) AS accepted, count(*) AS kept FROM jobs")
            assert jobs["accepted"] > accepted, "the load has stalled"
            accepted = jobs["accepted"]
            memory = ", ".join(f"{name} {values[-1]:.1f}" for name, values in samples.items())
            print(f"{minute:3} min: {accepted} jobs, {jobs['kept']} kept; MiB: {memory}", flush=True)
        stopping.set()
    return samples


async def main(sandbox, folder, minutes):
    async with installed(sandbox, folder) as phalanx, trying(phalanx) as trial:
        samples = await soak(phalanx, trial.load, minutes)
        assert not trial.breaches(), trial.breaches()
        return is_flat(samples)


def is_flat(samples):
    growths = []
    for name, values in samples.items():
        quarter = len(values) // 4
        early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
        growths.append(late / early - 1)
        print(f"{name}: {early:.1f} MiB in the second quarter, {late:.1f} in the last ({growths[-1]:+.1%})")
    return max(growths) <= _MOST_GROWTH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    arguments = parser.parse_args()
    with folder_for_a_run() as place, sandbox_in(place) as servers:
        if not asyncio.run(main(servers, place, arguments.minutes)):
            sys.exit(1)
