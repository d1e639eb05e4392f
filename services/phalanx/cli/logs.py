"""`phalanx logs`."""

import codecs
import re
import sys
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import with_views
from phalanx.cli.kubeconfig import ContextOption, KubeconfigOption, own_access
from phalanx.cli.naming import JobArgument, NamespaceOption, job_named
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import note
from phalanx.formats.files.text import escaped
from phalanx.model.errors import NoLogs, Unavailable

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views

_MOST_PODS = 100_000
_NO_ADDRESS = "no preferred addresses found"
"""What the API server says of a node that has no kubelet to call."""
_DELETED_FOR = ("Evicted", "Cancelled", "Completed", "RepairTimeout", "Replanned", "ResourceQuota")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def logs(
    job: JobArgument,
    role: Annotated[str | None, Option(metavar="NAME", help="The pod's role.")] = None,
    index: Annotated[int | None, Option(min=0, max=2**31 - 1, metavar="N", help="Its index, from 0.")] = None,
    attempt: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The job's attempt, from 1. Default: the latest with logs."),
    ] = None,
    container: Annotated[
        str | None,
        Option("--container", "-c", metavar="NAME", help="Default: the one that failed, or else the first."),
    ] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Wait for the pod, and go on until it ends.")
    ] = False,
    tail: Annotated[int | None, Option(min=0, metavar="N", help="Only the last N lines.")] = None,
    namespace: NamespaceOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
) -> None:
    """Print the output of one of a job's pods.

    That is the pod which failed the job, or else its first. With no login, your kubeconfig reads it,
    or logs.archive once the pod is gone.
    A sandbox has logs only for pods on its real nodes.
    """
    from phalanx.adapters.reaching import api_of

    async def directly(settings: "Settings", pod: "Row") -> None:
        from phalanx.adapters.kubernetes.client import Refused, connect
        from phalanx.adapters.pod_logs import read_pod_logs

        try:
            async with connect(own_access(config, kubeconfig, context, pod["cluster"])) as kubernetes:
                await _copy(read_pod_logs(settings, kubernetes, pod, container, tail, follow))
        except Refused as refusal:
            raise NoLogs(refusal.message) from None

    async def show(settings: "Settings", views: "Views") -> None:
        named = await job_named(settings, views, job, namespace)
        pod = await _choose_pod(views, named, role, index, follow, attempt)
        note(f"Pod {pod['name']} on {pod['node']}:")
        try:
            await (
                _copy(api.logs(pod, container, tail, follow))
                if (api := api_of(views))
                else directly(settings, pod)
            )
        except Unavailable as error:
            if _NO_ADDRESS not in str(error):
                raise
            cause = "the sandbox's nodes are simulated and run no containers"
            raise NoLogs(
                f"there are no logs, because the node {pod['node']} has no kubelet; {cause}"
            ) from None

    with_views(config, show)


async def _choose_pod(
    views: "Views", job: "Row", role: str | None, index: int | None, wait: bool, attempt: int | None = None
) -> "Row":
    import asyncio

    from phalanx.views.following import telling_task, with_its_id
    from phalanx.views.shapes import key_of

    job = await telling_task(views, job, ["failed", "running", "succeeded", "starting", "pending"])
    job = await with_its_id(views, job) if wait else job
    while True:
        pods = await views.pods(job["job_id"], _MOST_PODS, role, index)
        pods = [pod for pod in pods if attempt is None or pod["attempt"] == attempt]
        live = [pod for pod in pods if pod["state"] == "running"]
        ran = [pod for pod in pods if _may_have_logs(pod)]
        is_past = attempt is not None and attempt < job["attempt"]
        wanted = attempt or job["attempt"]
        failed = [pod for pod in ran if pod["state"] == "failed" and pod["attempt"] == wanted]
        if failed and (job["state"] == "failed" or is_past):
            # A pod that was ignored or replaced may have failed before the one that the message names.
            words = job["message"].split()
            return min(failed, key=lambda pod: (pod["name"] not in words, pod["finished_at"]))
        joins = job["state"] == "running" and not ran and any(pod["finished_at"] is None for pod in pods)
        starts_yet = wait and not is_past and (joins or job["state"] in ("pending", "starting"))
        if ran and not starts_yet:
            return min(live or ran, key=lambda pod: pod.get("uid") is None)
        if not starts_yet and (deleted := [pod for pod in pods if pod["started_at"]]):
            # Reading it says where its logs went.
            return deleted[0]
        if not starts_yet:
            which = "" if role is None and index is None else " of that role and index"
            which += f" in attempt {attempt}" if attempt else ""
            raise NoLogs(f"{key_of(job)} has no pod{which} with logs; its state is {job['state']}")
        await asyncio.sleep(0.5)
        job = next(iter(await views.jobs_by_id([job["job_id"]])), job | {"state": "unknown"})


def _may_have_logs(pod: "Row") -> bool:
    """One that Phalanx stopped for a failure is kept, and one that starts may have an init container's."""
    if pod["state"] == "cancelled":
        return pod["reason"] not in _DELETED_FOR or pod["log_archive"] in ("pending", "archived")
    return pod["state"] in ("running", "succeeded", "failed") or pod.get("reason") == "CrashLoopBackOff"


async def _copy(chunks: AsyncIterator[bytes]) -> None:
    """A pipe gets the bytes as they are. A terminal gets no colours, and other escapes spelt out."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    async for chunk in chunks:
        if sys.stdout.isatty():
            sys.stdout.write(
                _CONTROL.sub(lambda found: escaped(found[0]), _COLOUR.sub("", decoder.decode(chunk)))
            )
        else:
            sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
