"""A scheduler is paused between its plan and its commit, and resumes once a successor has filled the node."""

import signal

import pytest

from tests.faults.crew import Crew
from tests.rig.installation import role
from tests.rig.witness import watching


@pytest.fixture
async def resume_a_stale_scheduler(phalanx):
    phalanx.configure(kafka={"sessionTimeoutSeconds": 2})
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start("intake", "binder", "observer")
    async with watching(phalanx.sandbox.kubeconfig, phalanx.namespace) as witness:
        with Crew(phalanx) as crew:

            async def stage(*, fencing):
                stale = crew.add("scheduler", armed=("after planning", "pause"), fencing=fencing)
                await phalanx.submit("planned", role(cpu=8))
                await phalanx.until(stale.sprung)
                await phalanx.submit("urgent", role(cpu=8), priority=1)
                await phalanx.job("urgent")
                await phalanx.start("scheduler")
                await phalanx.job("urgent", state="running")
                stale.signal(signal.SIGCONT)
                return stale, witness

            yield stage


async def test_its_plan_is_shut_out_and_it_rejoins(phalanx, resume_a_stale_scheduler):
    stale, witness = await resume_a_stale_scheduler(fencing=True)
    await phalanx.until(lambda: stale.logged("fenced") or stale.logged("handing over"))
    await phalanx.stop("scheduler")

    await phalanx.command("cancel", "urgent")
    await phalanx.job("planned", state="running")

    assert await phalanx.history("planned") == ["accepted", "starting", "running"]
    assert witness.violations() == []


async def test_without_fencing_the_checker_finds_the_node_overcommitted(phalanx, resume_a_stale_scheduler):
    _, witness = await resume_a_stale_scheduler(fencing=False)

    violations = await phalanx.until(witness.violations)

    assert violations[0].startswith("overcommitted: n in cpu")
