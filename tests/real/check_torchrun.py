"""`make torchrun`: real PyTorch trains across two nodes, loses one, and finishes from its checkpoint."""

import re

import pytest

from phalanx.sandbox.downloads import program
from tests.rig.images import BASE, Builder
from tests.rig.real import boot, cut_power, logs, script, submit_script, with_a_node_each

TRAIN = """
import datetime, os, time, torch, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
rank, path = dist.get_rank(), "/checkpoints/model.pt"
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer, first = torch.optim.Adam(net.parameters(), lr=0.02), 0
if os.path.exists(path):
    saved = torch.load(path)
    net.load_state_dict(saved["net"]), optimizer.load_state_dict(saved["optimizer"])
    first = saved["step"]
print("begins at step", first, flush=True)
model = torch.nn.parallel.DistributedDataParallel(net)
# Each rank sees half of the curve, so only shared gradients fit all of it.
x = torch.linspace(0, 1, 32)[:, None] - rank
for step in range(first, 400):
    optimizer.zero_grad()
    (model(x) - x**2).square().mean().backward()
    optimizer.step()
    if rank == 0 and step % 20 == 19:
        saved = {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save(saved, path + "~")
        os.replace(path + "~", path)
    time.sleep(0.05)
whole = torch.linspace(-1, 1, 64)[:, None]
print("loss", (net(whole) - whole**2).square().mean().item(), flush=True)
dist.destroy_process_group()
"""
# It finds its first node as PyTorch's example for Slurm does.
BATCH_SCRIPT = """#!/bin/bash
#SBATCH --job-name=sum --nodes=2 --ntasks=2
nodes=( $( scontrol show hostnames $SLURM_JOB_NODELIST ) )
head_node_ip=$(srun --nodes=1 --ntasks=1 -w "${nodes[0]}" hostname --ip-address)
srun $1/bin/torchrun --nnodes 2 --rdzv_id 1 --rdzv_backend c10d --rdzv_endpoint $head_node_ip:29500 \\
  --no-python $1/bin/python -c '
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
print("sum", total.item(), flush=True)
dist.destroy_process_group()'
"""


@pytest.mark.timeout(1800)
async def test_training_finishes_from_its_checkpoint_after_a_power_cut(phalanx, tmp_path):
    Builder(phalanx.sandbox, tmp_path).publish(BASE)
    torch = program("torchrun").parents[1]
    (checkpoints := tmp_path / "checkpoints").mkdir()
    folders = {"torch": (torch, torch), "checkpoints": (checkpoints, "/checkpoints")}
    container = {
        "image": BASE,
        "command": [f"{torch}/bin/torchrun", "--no-python", f"{torch}/bin/python", "-c", TRAIN],
        "volumeMounts": [{"name": name, "mountPath": str(inside)} for name, (_, inside) in folders.items()],
    }
    volumes = [{"name": name, "hostPath": {"path": str(outside)}} for name, (outside, _) in folders.items()]
    phalanx.configure(
        queues=[{"name": "default", "allow": {"hostPath": True}}], kubernetes={"nodeLostSeconds": 5}
    )
    await phalanx.start()
    await phalanx.submit("train", script("", 2, container, volumes=volumes), framework="pytorch")
    await phalanx.until((checkpoints / "model.pt").exists, 300)
    (doomed,) = await phalanx.rows("pods", 1, index=1)

    await cut_power(phalanx.sandbox, doomed["node"])
    await phalanx.until(lambda: phalanx.sql("SELECT FROM jobs WHERE finished_at IS NOT NULL"), 600)
    await boot(phalanx.sandbox, doomed["node"])

    await phalanx.job("train", state="succeeded", attempt=2)
    print(output := await logs(phalanx, "train"))
    assert 0 < int(re.search(r"begins at step (\d+)", output)[1]) < 400
    assert float(re.search(r"loss (\S+)", output)[1]) < 0.002


@pytest.mark.timeout(1800)
async def test_a_batch_script_starts_torchrun_on_each_node(phalanx, tmp_path):
    Builder(phalanx.sandbox, tmp_path).publish(BASE)
    torch = program("torchrun").parents[1]
    phalanx.configure(queues=[{"name": "default", "allow": {"hostPath": True}}])
    await phalanx.start()
    flags = (f"--image={BASE}", f"--volume={torch}:{torch}:ro", with_a_node_each())

    await submit_script(phalanx, BATCH_SCRIPT, *flags, "--", torch)

    await phalanx.until(lambda: phalanx.sql("SELECT FROM jobs WHERE finished_at IS NOT NULL"), 300)
    assert "sum 3" in await logs(phalanx, "sum", "--index", 1)
    assert len({pod["node"] for pod in await phalanx.rows("pods", 2, state="succeeded")}) == 2
