"""A running sandbox. Every call blocks until it is done, and works with or without an event loop."""

import json
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from phalanx.adapters.kubernetes.client import Refused
from phalanx.model.errors import Unavailable
from phalanx.sandbox import ports, processes, stopping
from phalanx.sandbox.configuring import configure
from phalanx.sandbox.credentials import write_credentials
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.finding import addresses_of
from phalanx.sandbox.folder import Folder, write_private
from phalanx.sandbox.real import cgroups, machines
from phalanx.sandbox.real.layout import RealNode
from phalanx.sandbox.real.programs import why_impossible
from phalanx.sandbox.scenario import read_scenario
from phalanx.sandbox.starting import download_all, restartable, start_all
from phalanx.sandbox.waiting import finish, locked


class Sandbox:
    def __init__(self, path: Path | str | None = None) -> None:
        """Attaches to the sandbox that runs in the folder."""
        self.folder = Folder(path)
        self.env = addresses = addresses_of(self.folder)
        self.kafka = addresses.kafka
        self.postgres = addresses.postgres
        self.redis = addresses.redis
        self.kubeconfig = Path(addresses.kubeconfig)
        self.config = Path(addresses.config)
        self.bin = Path(addresses.bin)
        self.web = addresses.web
        self.api = addresses.api

    def stop_server(self, name: str) -> None:
        """`name` is postgres, redis, kafka, etcd, apiserver, kubelets, or one of Phalanx's services.

        Those of a further cluster have its name added, as in `apiserver-west`.
        """
        processes.end(self.folder, {self._restartable(name): stopping.stop_signal(name)})

    def kill_server(self, name: str) -> None:
        processes.end(self.folder, {self._restartable(name): signal.SIGKILL})

    def start_server(self, name: str) -> None:
        """On the same port and data. Returns when it is ready."""
        finish(restartable(self.folder, self.folder.recall())[self._restartable(name)]())

    def cut_power(self, number: int) -> None:
        """Of the real node with this number."""
        machines.cut_power(self.folder, RealNode(number))

    def boot(self, number: int) -> None:
        """After a power cut, with its disk as it was. Returns when it is Ready."""
        finish(machines.boot(self.folder, RealNode(number)))

    def pid(self, name: str) -> int | None:
        process = processes.find(self.folder, name)
        return process.pid if process else None

    def port(self, name: str) -> int:
        """Where a server listens. For one of Phalanx's services, where it serves its health and metrics."""
        return ports.block(self.folder.recall().first_port)[name]

    def down(self) -> None:
        stopping.stop(self.folder)

    def _restartable(self, name: str) -> str:
        if name not in (known := restartable(self.folder, self.folder.recall())):
            raise SandboxError(f'"{name}" is not one of {", ".join(known)}')
        return name


def up(
    path: Path | str | None = None,
    *,
    cluster: Path | None = None,
    services: bool = True,
    kubelets: bool = True,
    real_nodes: int = 0,
) -> Sandbox:
    """Starts a sandbox that outlives this process. Without `cluster`, it keeps the nodes that it had."""
    with ExitStack() as stack:
        return _start(stack, Folder(path), cluster, services, kubelets, real_nodes)


@contextmanager
def running(
    path: Path | str | None = None,
    *,
    cluster: Path | None = None,
    services: bool = True,
    kubelets: bool = True,
    real_nodes: int = 0,
) -> Iterator[Sandbox]:
    """A sandbox that stops at the end of the block, or when this process dies."""
    with ExitStack() as stack:
        sandbox = _start(stack, Folder(path), cluster, services, kubelets, real_nodes)
        try:
            yield sandbox
        finally:
            sandbox.down()


def _start(
    stack: ExitStack, folder: Folder, scenario: Path | None, services: bool, kubelets: bool, real_nodes: int
) -> Sandbox:
    """Leaves a guard on `stack`. A start that fails or is interrupted leaves no process behind."""
    if real_nodes and (cause := why_impossible()):
        raise SandboxError(f"cannot run real nodes: {cause}")
    cluster = read_scenario(scenario) if scenario else None
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.lock.touch()
    except OSError as error:
        raise SandboxError(f"cannot use the folder {folder.path}: {error.strerror}") from None
    with locked(folder.lock, "starting or stopping this sandbox"):
        memory = folder.adopt()
        if processes.running(folder):
            raise SandboxError(
                f"a sandbox already runs in {folder.path}; stop it with `phalanx sandbox down`"
            )
        folder.addresses.unlink(missing_ok=True)
        download_all(real_nodes)
        cgroups.remove(folder)
        memory.real_nodes = real_nodes
        stack.enter_context(stopping.guarding(folder))
        if cluster:
            memory.first_cluster, *further = cluster.objects
            memory.further_clusters = {name: memory.further_clusters.get(name, 0) for name in further}
        try:
            with ExitStack() as claims:
                memory.first_port = claims.enter_context(ports.claim_block(memory.first_port))
                memory.further_clusters = {
                    name: claims.enter_context(ports.claim_block(first))
                    for name, first in memory.further_clusters.items()
                }
                folder.remember(memory)
                write_credentials(folder, memory)
                addresses = configure(folder, memory, cluster.config if cluster else None)
                finish(start_all(folder, memory, cluster.objects if cluster else None, services, kubelets))
            write_private(folder.addresses, json.dumps(asdict(addresses)))
            return Sandbox(folder.path)
        except BaseException as error:
            stopping.stop_all(folder)
            if isinstance(error, Refused | Unavailable):
                raise SandboxError(f"cannot set up the sandbox: {error}. See {folder.logs}") from error
            raise
