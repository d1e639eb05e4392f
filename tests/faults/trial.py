"""An installation under load and under watch, and the verdict on it."""

import asyncio
import contextlib
import time

from tests.faults import checker
from tests.faults.claims import watching_claims
from tests.faults.crew import PATIENCE_SECONDS, Crew
from tests.faults.evidence import gather_evidence
from tests.faults.load import Load
from tests.faults.outages import insist
from tests.rig.witness import watching


class Trial:
    def __init__(self, phalanx, crew, witness, claims, load):
        self.claims = claims
        self.phalanx = phalanx
        self.crew = crew
        self.witness = witness
        self.load = load
        self.evidence = None

    @contextlib.asynccontextmanager
    async def under_load(self, **pace):
        stopping = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            group.create_task(self.load.run(stopping, **pace))
            yield
            stopping.set()

    def breaches(self):
        """The violations that no waiting can mend."""
        return self.crew.violations() + self.witness.violations() + self.claims.violations

    async def verdict(self, patience_seconds=PATIENCE_SECONDS):
        """Waits for rest, for as long as something moves. Returns the violations."""
        deadline, before = 0, None
        while True:
            await self.load.wind_down()
            self.evidence = await insist(gather_evidence, self.phalanx, self.witness, self.claims)
            found = checker.violations(self.evidence)
            if before is None or len(found) < before:
                deadline, before = time.monotonic() + patience_seconds, len(found)
            if breaches := self.breaches():
                return breaches
            if not found or time.monotonic() > deadline:
                return found
            await asyncio.sleep(0.5 + len(self.evidence.published) / 2000)


@contextlib.asynccontextmanager
async def trying(phalanx, seed=1, hosts=(None,), **cluster):
    """With nodes and queues, and no service yet."""
    place = phalanx.sandbox.kubeconfig, phalanx.namespace
    async with watching(*place, PATIENCE_SECONDS) as witness, watching_claims(*place) as claims:
        load = Load(phalanx, witness, seed, **cluster)
        await load.set_up()
        with Crew(phalanx, hosts) as crew:
            yield Trial(phalanx, crew, witness, claims, load)
