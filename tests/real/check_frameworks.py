"""`make frameworks`: real Open MPI, JAX and Ray across two nodes, and Slurm's scripts in bash."""

import os
import shlex

import pytest

from phalanx.sandbox.downloads import cache_folder, program
from tests.rig.images import Builder
from tests.rig.real import logs, script, submit_script, with_a_node_each

pytestmark = pytest.mark.timeout(1800)

IMAGE = "frameworks"
STEPS = (
    "RUN apt-get -qq update && apt-get -qq install --no-install-recommends"
    " openmpi-bin python3-mpi4py openssh-client openssh-server >/dev/null",
    "RUN useradd --create-home --uid 1000 lab",
    # Without this file Ray's head asks the clouds' metadata servers where it runs, usage statistics or not.
    "RUN echo '{}' >/root/ray_bootstrap_config.yaml",
)
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

ALLREDUCE = """
import os, socket
from mpi4py import MPI
world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1)
places = world.gather(f"{socket.gethostname()}:{os.environ['PHALANX_ROLE']}:{len(os.sched_getaffinity(0))}")
if world.rank == 0:
    print("Open MPI", MPI.get_vendor()[1][0], "sum", total, *places, flush=True)
"""
SAVING_RANKS = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
from mpi4py import MPI
signal.sigwait([signal.SIGUSR1])
time.sleep(3)
total = MPI.COMM_WORLD.allreduce(1)
if MPI.COMM_WORLD.rank == 0:
    print("saved", total, "parts", flush=True)
"""
JAX = """
import os, jax
from jax.experimental import multihost_utils
jax.distributed.initialize(
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
    process_id=int(os.environ["JAX_PROCESS_ID"]),
    cluster_detection_method="deactivate",
)
total = jax.pmap(lambda x: jax.lax.psum(x, "all"), "all")(jax.numpy.array([jax.process_index() + 1]))
print("sum", total[0], "of", multihost_utils.process_allgather(jax.process_index()), flush=True)
"""
RAY = """
import signal, socket, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
import ray
ray.init()
def places():
    task = ray.remote(lambda: socket.gethostname())
    nodes = [f"node:{node['NodeManagerAddress']}" for node in ray.nodes()]
    return sorted(ray.get([task.options(resources={node: 0.01}).remote() for node in nodes], timeout=60))
print("ran on", *places(), "with", ray.cluster_resources()["CPU"], "cores", flush=True)
if sys.argv[1:]:
    signal.sigwait([signal.SIGTERM])
    time.sleep(3)
    print("saved on", *places(), flush=True)
"""
MPI_SCRIPT = f"""#!/bin/bash -l
#SBATCH --job-name=sum --nodes=NODES --ntasks-per-node=2
set -euo pipefail
mpirun --oversubscribe -N "$SLURM_NTASKS_PER_NODE" python3 -c {shlex.quote(ALLREDUCE)}
"""
SWEEP_SCRIPT = """#!/usr/bin/env bash
#SBATCH -J sweep -a 0-1 -t 1 --signal=USR1@45
set -euo pipefail
rates=(0.1 0.01)
srun python3 -u -c '
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("saved", sys.argv[1], "at", signal.sigwait([signal.SIGUSR1]).name)
' "${rates[$SLURM_ARRAY_TASK_ID]}"
echo "and tidied up"
"""


@pytest.fixture(scope="module")
def images(sandbox, tmp_path_factory):
    builder = Builder(sandbox, tmp_path_factory.mktemp("images"))
    builder.extend(IMAGE, *STEPS)


@pytest.fixture
async def lab(phalanx, images):
    phalanx.configure(queues=[{"name": "default", "allow": {"hostPath": True}}])
    await phalanx.start()
    return phalanx


def two_pods(command, using=None, **spec):
    """On two nodes, with the programs of conda-forge's package for `using` first on their PATH."""
    container = {
        "image": IMAGE,
        "command": command,
        "env": [{"name": "PATH", "value": f"{program(using).parent}:{PATH}" if using else PATH}],
        "volumeMounts": [{"name": "programs", "mountPath": str(cache_folder()), "readOnly": True}],
    }
    volumes = [{"name": "programs", "hostPath": {"path": str(cache_folder())}}]
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"apart": "yes"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    role = script("", 2, container, volumes=volumes, affinity=affinity, **spec)
    role["template"]["metadata"] = {"labels": {"apart": "yes"}}
    return role


async def output_of(lab, job, *flags, **wanted):
    """What the job printed, once it has ended so, and has left its two nodes."""
    await lab.until(lambda: lab.sql("SELECT FROM jobs WHERE finished_at IS NOT NULL"), 300)
    print(output := await logs(lab, job, *flags))
    await lab.job(job, **{"state": "succeeded"} | wanted, running=0)
    assert len({pod["node"] for pod in await lab.rows("pods", attempt=wanted.get("attempt", 1))}) == 2
    return output


@pytest.mark.parametrize(("version", "using", "user"), [(4, None, 0), (4, None, 1000), (5, "mpirun", 0)])
async def test_open_mpi_reduces_across_nodes(lab, version, using, user):
    role = two_pods(["mpirun", "python3", "-c", ALLREDUCE], using, securityContext={"runAsUser": user})
    await lab.submit("sum", role, framework="mpi")

    output = await output_of(lab, "sum", "--role=launcher")

    cores = len(os.sched_getaffinity(0))
    assert f"Open MPI {version} sum 3 launcher-0:launcher:{cores} w-0:w:{cores}\n" in output


async def test_open_mpi_runs_again_after_a_failure(lab):
    text = '[ $PHALANX_ATTEMPT = 2 ] && exec mpirun python3 -c "$0"'
    await lab.submit("sum", two_pods(["sh", "-c", text, ALLREDUCE]), framework="mpi", retries=1)

    assert "sum 3" in await output_of(lab, "sum", "--role=launcher", attempt=2)


async def test_the_ranks_of_open_mpi_save_together_after_the_warning(lab):
    text = 'mpirun python3 -c "$0" & trap "kill -USR1 $!" TERM; wait; wait'
    role = two_pods(["sh", "-c", text, SAVING_RANKS])
    await lab.submit("long", role, framework="mpi", timeLimitSeconds=90, warnSeconds=60)

    output = await output_of(lab, "long", "--role=launcher", state="failed", reason="TimeLimit")

    assert "saved 2 parts" in output
    await lab.rows("pods", 1, role="w", exit_code=143)


async def test_jax_reduces_across_nodes(lab):
    await lab.submit("sum", two_pods(["python3", "-c", JAX], "jax"), framework="jax")

    assert "sum 3 of [0 1]" in await output_of(lab, "sum", "--index=1")


async def test_ray_runs_tasks_on_both_nodes(lab):
    await lab.submit("tasks", two_pods(["python3", "-c", RAY], "ray"), framework="ray")

    assert "ran on head-0 w-0 with 2.0 cores" in await output_of(lab, "tasks", "--role=head")


async def test_the_workers_of_ray_serve_a_driver_that_saves_after_the_warning(lab):
    role = two_pods(["python3", "-c", RAY, "save"], "ray")
    await lab.submit("long", role, framework="ray", timeLimitSeconds=150, warnSeconds=90)

    output = await output_of(lab, "long", "--role=head", state="failed", reason="TimeLimit")

    assert "saved on head-0 w-0" in output
    await lab.rows("pods", 1, role="w", exit_code=143)


async def test_a_batch_script_calls_mpirun_across_nodes(lab):
    await submit_script(lab, MPI_SCRIPT.replace("NODES", "2"), f"--image={IMAGE}", with_a_node_each())

    output = await output_of(lab, "sum", "--role=launcher")

    assert "sum 10" in output
    assert (output.count("launcher-0:"), output.count("node-0:")) == (2, 2)


async def test_a_batch_script_calls_mpirun_on_one_node(lab):
    await submit_script(lab, MPI_SCRIPT.replace("NODES", "1"), f"--image={IMAGE}", "--cpu=10m")

    await lab.until(lambda: lab.sql("SELECT FROM jobs WHERE finished_at IS NOT NULL"))

    assert "sum 3" in await logs(lab, "sum")


async def test_the_tasks_of_a_bash_array_get_their_signal(lab):
    await submit_script(lab, SWEEP_SCRIPT, f"--image={IMAGE}", "--cpu=10m")

    await lab.rows("jobs", 2, state="failed", reason="TimeLimit")

    assert await logs(lab, "sweep[1]") == "saved 0.01 at SIGUSR1\nand tidied up\n"
