"""`phalanx exec`, `port-forward` and `shell`. They find the pod, and leave the streams to a way in."""

import secrets
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from phalanx.cli import pod_flags
from phalanx.cli.changes import ask
from phalanx.cli.connecting import config_file, way_in, with_views
from phalanx.cli.kubeconfig import ContextOption, KubeconfigOption
from phalanx.cli.kubectl import Kubectl
from phalanx.cli.naming import JobArgument, NamespaceOption, NodeSelectorOption, TopicOption, job_named
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import note
from phalanx.formats.people.moments import parse_duration
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.cli.tunnelling import Tunnels
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views

_Role = Annotated[str | None, Option(metavar="NAME", help="The pod's role. Default: that of its first pod.")]
_Index = Annotated[int | None, Option(min=0, max=2**31 - 1, metavar="N", help="Its index, from 0.")]
_Command = Annotated[list[str] | None, Argument(metavar="[-- COMMAND...]", help="Default: a shell.")]
_A_SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)"']
_LIFELINE = "trap exit TERM; exec 3<&0; { timeout 300 head -n 1 && cat; } <&3 >/dev/null & wait $!"
"""The job's own process. It ends when the stream from the terminal's machine does, or if none comes."""
_ENDINGS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_LAST_SECONDS = 10


def exec_(
    job: JobArgument,
    command: _Command = None,
    role: _Role = None,
    index: _Index = None,
    container: Annotated[
        str | None, Option("--container", "-c", metavar="NAME", help="Default: the first.")
    ] = None,
    namespace: NamespaceOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Run a command in a running pod of a job, and exit with its code."""
    way, pod = _way(config, kubeconfig, context), _running_pod(job, namespace, role, index, config)
    _interrupt_at_endings()
    way.execute(pod, command or _A_SHELL, container)


def port_forward(
    job: JobArgument,
    ports: Annotated[list[str], Argument(metavar="[LOCAL:]PORT...", help="Such as 8888 or 9000:6006.")],
    role: _Role = None,
    index: _Index = None,
    namespace: NamespaceOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Reach ports of a job's running pod on localhost, until Ctrl-C."""
    way, pod = _way(config, kubeconfig, context), _running_pod(job, namespace, role, index, config)
    way.forward(pod, ports)


def shell(
    command: _Command = None,
    image: pod_flags.ImageOption = None,
    gpus: pod_flags.GpusOption = None,
    cpu: pod_flags.CpuOption = None,
    memory: pod_flags.MemoryOption = None,
    env: pod_flags.EnvOption = None,
    node_selector: NodeSelectorOption = None,
    volume: pod_flags.VolumeOption = None,
    workdir: pod_flags.WorkdirOption = None,
    namespace: NamespaceOption = None,
    queue: pod_flags.QueueOption = None,
    time_limit: Annotated[str | None, Option(metavar="DURATION", help="Such as 2h.")] = None,
    topic: TopicOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Start a job of one pod, and open a shell in it. The job ends with the terminal."""
    way = _way(config, kubeconfig, context)
    flags = pod_flags.PodFlags(image, gpus, cpu, memory, env, node_selector, volume, workdir)
    terms = {"namespace": namespace, "queue": queue, "deviceTypes": flags.device_types}
    limit = {"timeLimitSeconds": time_limit and parse_duration(time_limit, "--time-limit")}
    body = _interactive_job(flags, pod_flags.given(terms | limit), config)
    identity = {key: body.get(key) for key in ("name", "namespace")}
    _interrupt_at_endings()
    has_ended = False
    try:
        pod = with_views(config, lambda settings, views: _started(settings, views, topic, body))
        code = way.converse(pod, command or _A_SHELL)
        has_ended = with_views(config, lambda _, views: _ends_by_itself(views, pod))
    finally:
        if not has_ended:
            with_views(config, lambda settings, views: ask(settings, views, topic, [{"cancel": identity}]))
    raise Exit(code)


def _way(config: Path | None, kubeconfig: Path | None, context: str | None) -> "Kubectl | Tunnels":
    if login := way_in(config)[1]:
        from phalanx.cli.tunnelling import Tunnels

        return Tunnels(login)
    return Kubectl(config, kubeconfig, context)


def _interrupt_at_endings() -> None:
    for ending in _ENDINGS:
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, _interrupt_once)


def _interrupt_once(*_: object) -> NoReturn:
    """A hang-up comes from both the kernel and the login shell, and the second must not stop the cancel."""
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: None)
    raise KeyboardInterrupt


async def _ends_by_itself(views: "Views", pod: "Row") -> bool:
    """A job that lost its pod would run again, with nobody there."""
    import asyncio

    from phalanx.views.following import follow_jobs

    with suppress(TimeoutError):
        async with asyncio.timeout(_LAST_SECONDS):
            async for job in follow_jobs(views, [pod["job_id"]]):
                if job["attempt"] != pod["attempt"]:
                    return False
            return True
    return False


def _interactive_job(flags: pod_flags.PodFlags, terms: "Row", config: Path | None) -> "Row":
    from phalanx.cli.job_files import checked_jobs
    from phalanx.config.loading import load_settings
    from phalanx.contract.submits import parse_submit

    settings = load_settings(config_file(config))
    role = {
        "name": "shell",
        "image": settings.defaults.image,
        "command": ["sh", "-c", _LIFELINE],
    } | flags.role()
    if not role["image"]:
        raise InvalidInput("", "give --image, or set defaults.image in your config")
    job = {"name": f"shell-{secrets.token_hex(3)}", "roles": [role]}
    (body,) = checked_jobs([("", job)], terms, settings).values()
    spec = parse_submit(body, settings.limits).templates["shell"]["spec"]
    main = spec["containers"][0] | {"stdin": True, "stdinOnce": True}
    return body | {"roles": [{"name": "shell", "template": {"spec": spec | {"containers": [main]}}}]}


async def _started(settings: "Settings", views: "Views", topic: str | None, body: "Row") -> "Row":
    from phalanx.views.following import follow_jobs

    (answer,) = await ask(settings, views, topic, [{"submit": body}])
    if answer["type"] == "rejected":
        note(f"error: rejected ({answer['reason']}): {answer['message']}")
        raise Exit(1)
    async for job in follow_jobs(views, [answer["job_id"]]):
        note(f"{job['name']} {job['state']}" + (f": {job['message']}" if job["message"] else ""))
        if job["state"] == "running":
            return (await views.pods(job["job_id"], 1))[0]
    raise Exit(1)


def _running_pod(
    name: str, namespace: str | None, role: str | None, index: int | None, config: Path | None
) -> "Row":
    async def found(settings: "Settings", views: "Views") -> "Row":
        from phalanx.views.following import telling_task
        from phalanx.views.shapes import key_of

        job = await telling_task(views, await job_named(settings, views, name, namespace), ["running"])
        for pod in await views.pods(job["job_id"], 100_000, role, index):
            if pod["state"] == "running":
                return pod
        which = "" if role is None and index is None else " of that role and index"
        note(f"error: {key_of(job)} has no running pod{which}; its state is {job['state']}")
        raise Exit(1)

    return with_views(config, found)
