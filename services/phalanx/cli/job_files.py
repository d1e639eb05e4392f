"""Turns job files and flags into the bodies of submits, each one checked."""

import getpass
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from phalanx.config.settings import Limits
from phalanx.contract.submits import parse_submit, submit_json
from phalanx.formats.files.documents import parse_documents, read_documents
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import JobKey

Body = dict[str, Any]

_DURATION = re.compile(r"(?:([0-9]{1,9})d)?(?:([0-9]{1,9})h)?(?:([0-9]{1,9})m)?(?:([0-9]{1,10})s)?")


def documents_in(files: Sequence[Path]) -> Iterator[tuple[str, Any]]:
    """Each job with where it stands. A list of jobs and a whole `submit` message are taken too."""
    for file in files:
        source = "standard input" if str(file) == "-" else str(file)
        found = parse_documents(sys.stdin.buffer.read(), source) if str(file) == "-" else read_documents(file)
        jobs = [job for document in found for job in (document if isinstance(document, list) else [document])]
        if not jobs:
            raise InvalidInput(source, "holds no job")
        for number, job in enumerate(jobs, start=1):
            is_message = isinstance(job, dict) and job.keys() == {"submit"}
            yield f"{source}, job {number}" if len(jobs) > 1 else source, job["submit"] if is_message else job


def checked_jobs(
    documents: Iterator[tuple[str, Any]], flags: Mapping[str, Any], limits: Limits
) -> dict[JobKey, Body]:
    """The flags win over the documents, and `user` defaults to the login name."""
    jobs: dict[JobKey, Body] = {}
    for source, document in documents:
        try:
            if not isinstance(document, dict):
                raise InvalidInput("", "is not a job; write an object with `name` and `roles`")
            if "apiVersion" in document:
                raise InvalidInput("", "is a Kubernetes object; create it with kubectl")
            body = submit_json(document, limits)
            labels = body.get("labels", {}) | flags.get("labels", {})
            body = body | dict(flags) | ({"labels": labels} if labels else {})
            if "user" not in body and (user := _login_name()):
                body["user"] = user
            key = parse_submit(body, limits).key
            if key in jobs:
                raise InvalidInput("name", f"{key} is given twice")
        except InvalidInput as error:
            raise InvalidInput(source, str(error)) from None
        jobs[key] = body
    return jobs


def seconds_of(text: str, flag: str) -> int:
    """A bare number is refused, because Slurm reads it as minutes and Kubernetes as seconds."""
    if not text or not (match := _DURATION.fullmatch(text)):
        raise InvalidInput(flag, f'"{text}" is not a duration; write one such as 90s, 45m, 1h30m or 2d')
    return sum(
        int(count or 0) * size for count, size in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
    )


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
