"""Slurm's batch scripts, as `phalanx submit` runs them. busybox has no bash, so these are for sh."""

import asyncio

import pytest

from tests.rig.real import logs, run, says, submit_script

pytestmark = pytest.mark.asyncio(loop_scope="module")

SMALL = ("--image=busybox", "--cpu=10m")

SWEEP = """#!/bin/sh
#SBATCH --job-name=sweep
#SBATCH --array=1-5:2%2
#SBATCH --output=%A_%a.out
set -eu
rate=$(echo 0.1 0.2 0.3 0.4 0.5 | cut -d ' ' -f "$SLURM_ARRAY_TASK_ID")
echo "$1 $rate of $SLURM_ARRAY_TASK_COUNT in $(dirname $(pwd)) by $(echo $$)"
"""
# It finds its first node as PyTorch's example for Slurm does.
NODES = """#!/bin/sh
#SBATCH -J nodes -N 2 --ntasks-per-node=2
set -eu
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export address=$(srun --nodes=1 --ntasks=1 -w "$head" hostname -i)
srun -N1 -n1 echo once
srun -w "$head" -n 1 sh -c 'mkdir /tmp/www; hostname >/tmp/www/index.html; httpd -p 8000 -h /tmp/www'
srun --cpu-bind none sh -c '
  until from=$(wget -q -O - "$address:8000" 2>&-); do sleep 0.2; done
  echo "task $SLURM_PROCID of $SLURM_NTASKS met $from"'
[ "$SLURM_NODEID" = 1 ] || until [ -e /tmp/www/done ]; do sleep 0.2; done
"""
WARNED = """#!/bin/sh
#SBATCH --job-name=warned --time=60 --signal=B:USR1@90
trap 'echo saved; exit' USR1
echo ready
srun sleep 1000 &
wait
"""


async def test_each_task_of_an_array_knows_its_index(site):
    await submit_script(site, SWEEP, *SMALL, "--", "rate")

    await site.rows("pods", 3, job="sweep", state="succeeded")
    said = await asyncio.gather(*(logs(site, f"sweep[{index}]") for index in (1, 3, 5)))
    assert said == [f"rate 0.{index} of 3 in / by 1\n" for index in (1, 3, 5)]


async def test_the_tasks_of_several_nodes_meet_at_the_first(site):
    await submit_script(site, NODES, *SMALL)

    await site.rows("pods", 1, job="nodes", index=1, state="succeeded")
    await run(site, "exec", "nodes", "--", "touch", "/tmp/www/done")

    await site.job("nodes", state="succeeded")
    said = await asyncio.gather(*(logs(site, "nodes", "--index", index) for index in (0, 1)))
    tasks = [f"task {task} of 4 met node-0" for task in range(4)]
    assert [sorted(each.splitlines()) for each in said] == [["once", *tasks[:2]], tasks[2:]]


async def test_the_script_gets_the_signal_that_it_asks_for(site):
    await submit_script(site, WARNED, *SMALL)
    await says(site, "warned", "ready")
    await site.job("warned", state="running")

    await site.leave_it(90)

    await site.job("warned", state="failed", reason="TimeLimit")

    assert await logs(site, "warned") == "ready\nsaved\n"
