"""What tests on real nodes share."""

import asyncio
import sys

from tests.rig.installation import role

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"phalanx/role": "w"}}}
        ]
    }
}


def script(text, replicas=1, container=None, **spec):
    """A role whose pods run a shell script, each on a node of its own."""
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", text]} | (container or {})
    spec = {"containers": [main], "affinity": APART, "terminationGracePeriodSeconds": 1} | spec
    return {"name": "w", "replicas": replicas, "template": {"spec": spec}}


def small(text, **fields):
    return role(command=text, cpu="10m", **fields)


async def logs(installation, job, *flags):
    """What `phalanx logs` prints."""
    access = ("--config", installation.config, "--kubeconfig", installation.sandbox.kubeconfig)
    command = [sys.executable, "-m", "phalanx", "logs", job, "-n", installation.namespace, *access, *flags]
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=-1, stderr=-1)
    return (await process.communicate())[0].decode()


async def cut_power(sandbox, node):
    await asyncio.to_thread(sandbox.cut_power, int(node.removeprefix("real-")))


async def boot(sandbox, node):
    await asyncio.to_thread(sandbox.boot, int(node.removeprefix("real-")))
