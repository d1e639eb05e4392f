"""Measures how long a standby needs to take over, with the default time-outs."""

import signal
import time

from tests.faults.crew import Crew
from tests.rig.installation import SERVICES, role


async def measure_takeovers(phalanx, rounds):
    """Seconds from the SIGKILL of the active worker until a view shows work of its successor."""

    async def place_a_job(name):
        await phalanx.submit(name, role(cpu="1m"))
        await phalanx.rows("pods", job=name)

    async def record_a_node(name):
        await phalanx.cluster.add_node(name, cpu=1)
        await phalanx.rows("nodes", name=name)

    seconds = {"scheduler": [], "observer": []}
    with Crew(phalanx) as crew:
        await crew.start(*SERVICES)
        await record_a_node("first")
        for number in range(rounds):
            for service, work in (("scheduler", place_a_job), ("observer", record_a_node)):
                await crew.start(service)
                active = await _only_active(phalanx, crew, service)
                began = time.monotonic()
                await active.end(signal.SIGKILL)
                await work(f"{service}-{number}")
                seconds[service].append(time.monotonic() - began)
    return seconds


async def _only_active(phalanx, crew, service):
    """The view is renewed now and then, so it counts once both workers have written since they joined."""
    (now,) = await phalanx.sql("SELECT now() + interval '1 second' AS at")
    renewed = "SELECT FROM workers WHERE service = $1 AND last_seen > $2"

    async def settled():
        is_renewed = len(await phalanx.sql(renewed, service, now["at"])) == 2
        return is_renewed and len(active := await crew.active(service)) == 1 and active[0]

    return await phalanx.until(settled)
