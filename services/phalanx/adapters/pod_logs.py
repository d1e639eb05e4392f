"""The one way to read a pod's output, wherever it is by now."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from phalanx.config.settings import LogSettings, Settings
from phalanx.formats.files.text import quoted
from phalanx.model.errors import NoLogs, Unavailable
from phalanx.views.log_links import log_link
from phalanx.views.reads import Row

if TYPE_CHECKING:
    from phalanx.adapters.kubernetes.client import Kubernetes

_NOT_ARCHIVED = {
    "pending": "its logs are not in the archive yet",
    "archived": "its logs were archived, but logs.archive in this config does not lead to them",
    "lost": "its logs could not be archived",
}


async def read_pod_logs(
    settings: Settings,
    kubernetes: "Kubernetes | None",
    pod: Row,
    container: str | None = None,
    tail: int | None = None,
    follow: bool = False,
) -> AsyncGenerator[bytes, None]:
    """From Kubernetes while it has them, else from the archive. `pod` is a row of the view `pods`.

    Without `container`, the one that failed, or else the one that kubectl would choose. `NoLogs` comes before
    any bytes. So does Kubernetes's `Refused`, and a client that lacks the right is never given the archive's
    copy. The archive itself checks no right: a caller that reads for someone else does that first.
    """
    failure: NoLogs | Unavailable = NoLogs(f"there are no logs of the pod {pod['namespace']}/{pod['name']}")
    if kubernetes is not None:
        from phalanx.adapters.kubernetes.logs import read_logs

        live = read_logs(kubernetes, pod["namespace"], pod["name"], container, tail, follow, pod["uid"])
        async with aclosing(live):
            try:
                first = await anext(live, None)
            except (NoLogs, Unavailable) as error:
                failure = error
            else:
                if first is not None:
                    yield first
                async for chunk in live:
                    yield chunk
                return
    try:
        content = await _archived(settings.logs, pod, container)
    except NoLogs as error:
        failure, content = error, None
    if content is None:
        raise _explained(failure, settings.logs, pod)
    if content := _last_lines(content, tail):
        yield content


async def _archived(settings: LogSettings, pod: Row, container: str | None) -> bytes | None:
    if settings.archive is None or pod["uid"] is None:
        return None
    from phalanx.adapters.log_archive import ArchivedPod, LogArchive

    archive, key = LogArchive(settings), ArchivedPod(pod["namespace"], pod["job_id"], pod["uid"])
    if not (containers := await archive.containers(key)):
        return None
    if container and container not in containers:
        cause = f"the archive has no container {quoted(container)} of the pod {pod['name']}"
        raise NoLogs(f"{cause}; choose from {', '.join(containers)}")
    return await archive.read(key, container or containers[0])


def _explained(failure: NoLogs | Unavailable, settings: LogSettings, pod: Row) -> Exception:
    """An outage stays one, unless there is a link to offer."""
    link = log_link(settings.url_template, pod, datetime.now(UTC))
    if isinstance(failure, Unavailable) and link is None:
        return failure
    parts = str(failure), _NOT_ARCHIVED.get(pod["log_archive"]), link and f"see {link}"
    return NoLogs("; ".join(filter(None, parts)))


def _last_lines(content: bytes, count: int | None) -> bytes:
    if count is None:
        return content
    start = len(content) - content.endswith(b"\n")
    for _ in range(count):
        if (start := content.rfind(b"\n", 0, start)) < 0:
            return content
    return content[start + 1 :]
