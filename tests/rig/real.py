"""What tests on real nodes share."""

import asyncio
import os
import sys
from dataclasses import dataclass

from tests.rig.desk import Result
from tests.rig.installation import role
from tests.rig.provider import free_port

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


def with_a_node_each():
    """The flag that asks for more than half of a real node, which has all of this machine's cores."""
    return f"--cpu={600 * os.cpu_count()}m"


def small(text, **fields):
    return role(command=text, cpu="10m", **fields)


@dataclass
class Laptop:
    """Without a token it has the config, a kubeconfig and kubectl. With one, none of these."""

    installation: object
    token: str = ""

    def command_line(self, verb, *arguments):
        site = self.installation
        access = () if verb == "submit" else ("--kubeconfig", site.sandbox.kubeconfig)
        flags = ("-n", site.namespace, *(() if self.token else ("--config", site.config, *access)))
        return list(map(str, (sys.executable, "-m", "phalanx", verb, *flags, *arguments)))

    @property
    def environment(self):
        if self.token:
            return os.environ | {
                "PATH": "",
                "PHALANX_URL": self.installation.api,
                "PHALANX_TOKEN": self.token,
            }
        return os.environ | {"PATH": f"{self.installation.sandbox.bin}:{os.environ['PATH']}"}

    async def run(self, verb, *arguments, stdin="", **variables):
        """Runs `phalanx` as a process of its own."""
        process = await asyncio.create_subprocess_exec(
            *self.command_line(verb, *arguments),
            env=self.environment | variables,
            **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
        )
        out, err = await process.communicate(stdin.encode())
        return Result(process.returncode, out.decode(), err.decode())


async def run(installation, verb, *arguments):
    return await Laptop(installation).run(verb, *arguments)


async def open_api(installation, **logins):
    """Serves it on the test's own event loop, at `installation.api`."""
    installation.configure(api={"port": (port := free_port())}, logins=logins)
    await installation.start("api")
    installation.api = f"http://127.0.0.1:{port}"


async def logs(installation, job, *flags):
    """What `phalanx logs` prints."""
    return (await run(installation, "logs", job, *flags)).out


async def says(installation, job, words, *flags):
    async def has_said():
        return words in await logs(installation, job, *flags)

    await installation.until(has_said)


async def submit_script(installation, text, *flags):
    (path := installation.folder / "job.sbatch").write_text(text)
    result = await run(installation, "submit", path, *flags)
    assert result.code == 0, result.err


async def cut_power(sandbox, node):
    await asyncio.to_thread(sandbox.cut_power, int(node.removeprefix("real-")))


async def boot(sandbox, node):
    await asyncio.to_thread(sandbox.boot, int(node.removeprefix("real-")))
