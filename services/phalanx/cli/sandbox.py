"""`phalanx sandbox`."""

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from phalanx.bundled import bundled
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.finding import addresses_of
from phalanx.sandbox.folder import Addresses, Folder
from phalanx.sandbox.real.layout import MOST_NODES

app = typer.Typer(
    no_args_is_help=True, help="Run Phalanx on this machine: real servers, and simulated or real nodes."
)

DirOption = Annotated[
    Path | None,
    typer.Option("--dir", help="Where its data and logs are. Default: ~/.local/state/phalanx/sandbox."),
]


class Output(StrEnum):
    SHELL = "shell"
    JSON = "json"


@contextmanager
def using_sandbox() -> Iterator[None]:
    """Reports a failure in one message, and makes SIGTERM and SIGHUP clean up as Ctrl-C does."""
    # A shell starts a background command with SIGINT ignored, and `nohup` asks to outlive SIGHUP.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    try:
        if not all(map(find_spec, ("cryptography", "psutil", "rattler"))):
            raise SandboxError('the sandbox needs an extra; in the checkout, run `pip install ".[sandbox]"`')
        yield
    except SandboxError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


@app.command()
def up(
    directory: DirOption = None,
    cluster: Annotated[
        Path | None,
        typer.Option(
            help="A scenario to take config, nodes, queues and foreignPods from. "
            "Default: the last one, or at first the demo's."
        ),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return when all is ready.")] = False,
    no_services: Annotated[bool, typer.Option("--no-services", help="Leave out Phalanx's services.")] = False,
    no_kubelets: Annotated[bool, typer.Option("--no-kubelets", help="Leave bound pods Pending.")] = False,
    real_nodes: Annotated[
        int,
        typer.Option(min=0, max=MOST_NODES, metavar="N", help="Add nodes that run containers. Needs root."),
    ] = 0,
) -> None:
    """Start the sandbox. Without --detach it runs until Ctrl-C."""
    with using_sandbox():
        from phalanx.sandbox import processes, sandbox

        folder = Folder(directory)
        if (
            cluster is None
            and not real_nodes
            and not (folder.memory.exists() and folder.recall().seeded is not None)
        ):
            cluster = bundled("examples") / "demo-cluster.yaml"
        print(f"Starting the sandbox in {folder.path}", file=sys.stderr)
        services, kubelets = not no_services, not no_kubelets
        if detach:
            started = sandbox.up(
                directory, cluster=cluster, services=services, kubelets=kubelets, real_nodes=real_nodes
            )
            _announce(started.env, directory, f"`{_command('down', directory)}`")
            return
        with sandbox.running(
            directory, cluster=cluster, services=services, kubelets=kubelets, real_nodes=real_nodes
        ) as started:
            _announce(started.env, directory, "Ctrl-C")
            parts = set(processes.running(folder))
            try:
                while folder.addresses.exists():
                    for name in sorted(parts - (parts := set(processes.running(folder)))):
                        if folder.addresses.exists():
                            print(f"{name} has stopped; see {folder.log(name)}", file=sys.stderr)
                    time.sleep(0.5)
            except KeyboardInterrupt:
                print("Stopping the sandbox", file=sys.stderr)


@app.command()
def env(
    directory: DirOption = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="Shell exports, or JSON.")] = Output.SHELL,
) -> None:
    """Print the sandbox's addresses. Use: eval "$(phalanx sandbox env)"."""
    with using_sandbox():
        found = addresses_of(Folder(directory))
    if output is Output.JSON:
        print(json.dumps({key: value for key, value in asdict(found).items() if value}, indent=2))
        return
    variables = {
        "PHALANX_CONFIG": found.config,
        "KUBECONFIG": found.kubeconfig,
        "KAFKA_BROKERS": found.kafka,
        "DATABASE_URL": found.postgres,
        "REDIS_URL": found.redis,
        "DASHBOARD_URL": found.web,
        "API_URL": found.api,
    }
    for name, value in variables.items():
        if value:
            print(f"export {name}={shlex.quote(value)}")
    print(f'export PATH={shlex.quote(found.bin)}{os.pathsep}"$PATH"')


@app.command()
def load(
    image: Annotated[str, typer.Argument(help="The name that jobs will use, such as team/trainer:1.")],
    layout: Annotated[Path, typer.Argument(help="A folder as `buildah push IMAGE oci:FOLDER` writes it.")],
    directory: DirOption = None,
) -> None:
    """Give the real nodes an image to pull."""
    with using_sandbox():
        from phalanx.sandbox.real.images import publish_layout

        addresses_of(folder := Folder(directory))
        publish_layout(folder, image, layout)


@app.command()
def down(directory: DirOption = None) -> None:
    """Stop the sandbox. Its data stays in its folder."""
    with using_sandbox():
        from phalanx.sandbox.stopping import stop

        folder = Folder(directory)
        if not folder.memory.exists():
            print(f"There is no sandbox in {folder.path}", file=sys.stderr)
        stop(folder)


def _command(verb: str, directory: Path | None) -> str:
    program = sys.argv[0] if Path(sys.argv[0]).name == "phalanx" else "phalanx"
    return shlex.join([program, "sandbox", verb, *(["--dir", str(directory)] if directory else [])])


def _announce(found: Addresses, directory: Path | None, stopper: str) -> None:
    lines = [
        f'The sandbox is ready. To point this shell at it: eval "$({_command("env", directory)})"',
        *([f"The dashboard is at {found.web}"] if found.web else []),
        f"{stopper} stops it.",
    ]
    print("\n".join(lines), file=sys.stderr)
