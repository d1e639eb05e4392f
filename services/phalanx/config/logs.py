"""What the section `logs` may be."""

import re

from phalanx.config.settings import LogSettings
from phalanx.formats.checking.records import suggestion
from phalanx.model.errors import InvalidInput

S3_ADDRESS = re.compile(r"s3://(?P<bucket>[a-z0-9][a-z0-9.-]{1,62})(?P<prefix>(/\w[\w.=-]*)*)/?", re.ASCII)
PLACEHOLDER = re.compile(r"\{(\w+)\}")
"""Other braces stay as they are, since many log systems put JSON in their links."""
PLACEHOLDERS = (
    *("namespace", "pod", "uid", "node", "job", "jobId", "runId", "queue", "role", "index", "attempt"),
    *("start", "end", "startMs", "endMs"),
)


def check_logs(logs: LogSettings) -> None:
    archive, s3 = logs.archive, logs.s3
    if archive is not None and not (archive.startswith("/") or S3_ADDRESS.fullmatch(archive)):
        raise InvalidInput("logs.archive", "is not valid; write s3://bucket/prefix, or a folder's full path")
    if s3.endpoint and "@" in s3.endpoint:
        raise InvalidInput("logs.s3.endpoint", "has a login; write that in accessKeyId and secretAccessKey")
    if s3.secret_access_key and not s3.access_key_id:
        raise InvalidInput("logs.s3.accessKeyId", "is required with logs.s3.secretAccessKey")
    if logs.url_template is not None:
        _check_template(logs.url_template, "logs.urlTemplate")


def _check_template(template: str, field: str) -> None:
    if not re.fullmatch(r"https?://[^\s/{}]+([/?#][^\x00-\x20\x7f]*)?", template):
        cause = "is not valid; write an http:// or https:// URL with no space, and no placeholder in its host"
        raise InvalidInput(field, cause)
    for name in PLACEHOLDER.findall(template):
        if name not in PLACEHOLDERS:
            raise InvalidInput(field, f"{{{name}}} is not a placeholder; {suggestion(name, PLACEHOLDERS)}")
