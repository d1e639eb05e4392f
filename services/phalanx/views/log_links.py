"""The link to a pod's output in the site's own log system."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from phalanx.config.logs import PLACEHOLDER
from phalanx.views.reads import Row

_MARGIN = timedelta(minutes=1)
"""Our clock is not the node's."""
_UNKNOWN_START = timedelta(days=1)
"""A pod that never got past its init containers has no start, and may have printed for long."""


def log_link(template: str | None, pod: Row, now: datetime) -> str | None:
    """`pod` is a row of the view `pods`. None without a template, and for a pod that has no node."""
    if template is None or pod["node"] is None:
        return None
    end = pod["finished_at"] or now
    start = pod["started_at"] or end - _UNKNOWN_START
    values = {
        key: pod[key] for key in ("namespace", "uid", "node", "job", "queue", "role", "index", "attempt")
    }
    values |= {"pod": pod["name"], "jobId": pod["job_id"], "runId": pod["run_id"]}
    for key, moment in (("start", start - _MARGIN), ("end", end + _MARGIN)):
        values[key] = f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        values[f"{key}Ms"] = int(moment.timestamp() * 1000)
    texts = {key: "" if value is None else quote(str(value), safe="") for key, value in values.items()}
    return PLACEHOLDER.sub(lambda found: texts[found[1]], template)
