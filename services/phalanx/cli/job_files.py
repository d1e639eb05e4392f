"""Turns job files and flags into the bodies of submits, each one checked."""

import getpass
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from phalanx.cli.printing import note
from phalanx.config.settings import Settings
from phalanx.contract.encoding import encode_command, size_error, with_defaults
from phalanx.contract.submits import parse_submit, submit_json
from phalanx.formats.checking.records import as_mapping, inside
from phalanx.formats.files.documents import parse_documents
from phalanx.formats.files.text import decode, read_text
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import JobKey

Body = dict[str, Any]

SCRIPT_SUFFIXES = (".sbatch", ".slurm", ".sh")
NO_SPEC = (
    "only a login that is named as the job's user or namespace can read that, and only for a job from Kafka"
)


def documents_in(files: Sequence[Path]) -> Iterator[tuple[str, Any]]:
    """Each job with where it stands. A list, a `submit` message and what `describe` prints are taken too."""
    for file in files:
        source, text = _read(file)
        found = parse_documents(text, source)
        jobs = [job for document in found for job in (document if isinstance(document, list) else [document])]
        if not jobs:
            raise InvalidInput(source, "holds no job")
        for number, job in enumerate(jobs, start=1):
            yield f"{source}, job {number}" if len(jobs) > 1 else source, _unwrapped(job, source)


def _unwrapped(job: Any, source: str) -> Any:
    if isinstance(job, dict) and {"job_id", "spec"} <= job.keys():
        if job["spec"] is None:
            raise InvalidInput(source, f"describes a job without its spec; {NO_SPEC}")
        return job["spec"]
    return job["submit"] if isinstance(job, dict) and job.keys() == {"submit"} else job


def _read(file: Path) -> tuple[str, str]:
    return (
        ("standard input", decode(sys.stdin.buffer.read()))
        if str(file) == "-"
        else (str(file), read_text(file))
    )


def has_directives(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return b"\n#SBATCH" in b"\n" + opened.read(65536)
    except OSError:
        return False


def converted(
    file: Path, arguments: Sequence[str] = (), directives: Mapping[str, object] | None = None
) -> Iterator[Body]:
    """The job of an sbatch script, or those of Volcano's. What has no equal goes to standard error.

    With `directives`, it is a script, and they replace its own.
    """
    from phalanx.conversion.sbatch import from_sbatch
    from phalanx.conversion.volcano import from_volcano
    from phalanx.formats.slurm.scripts import Directive, is_script, parse_script

    source, text = _read(file)
    if directives is not None or is_script(text) or file.suffix in SCRIPT_SUFFIXES:
        script = parse_script(text, source)
        script.directives.extend(
            Directive(name, str(value), "a flag") for name, value in (directives or {}).items()
        )
        found = [from_sbatch(script, file.stem, arguments, datetime.now().astimezone())]
    else:
        documents = parse_documents(text, source)
        with inside(source, ": "):
            objects = [as_mapping(each, "") for each in documents]
            found = [
                from_volcano(as_mapping(job, "")) for each in objects for job in each.get("items") or [each]
            ]
    if not found:
        raise InvalidInput(source, "holds no job")
    for each in found:
        for line in each.notes:
            note(f"note: {line}")
        yield each.job


def checked_jobs(
    documents: Iterable[tuple[str, Any]], flags: Mapping[str, Any], settings: Settings
) -> dict[JobKey, Body]:
    """The flags win over the documents, which win over the config's defaults. `user` is the login name."""
    jobs: dict[JobKey, Body] = {}
    limits = settings.limits
    for source, document in documents:
        try:
            if not isinstance(document, dict):
                raise InvalidInput("", "is not a job; write an object with `name` and `roles`")
            if "apiVersion" in document:
                raise InvalidInput(
                    "", "is a Kubernetes object; create it with kubectl, or try `phalanx convert`"
                )
            body = submit_json(with_defaults(document, settings), limits)
            labels = body.get("labels", {}) | flags.get("labels", {})
            body = body | dict(flags) | ({"labels": labels} if labels else {})
            if "user" not in body and (user := _login_name()):
                body["user"] = user
            key = parse_submit(body, limits).key
            if too_large := size_error(encode_command({"submit": body}, uuid.uuid4().hex), limits):
                raise too_large
            if key in jobs:
                raise InvalidInput("name", f"{key} is given twice")
        except InvalidInput as error:
            raise InvalidInput(source, str(error)) from None
        jobs[key] = body
    return jobs


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
