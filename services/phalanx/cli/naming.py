"""The arguments that name a job, and their completion in a shell."""

from collections.abc import Sequence
from typing import Annotated

import typer

from phalanx.cli.connecting import with_views
from phalanx.formats.checking.names import check_labels
from phalanx.model.errors import InvalidInput, Unavailable


def _job_names(incomplete: str) -> list[str]:
    try:
        return with_views(None, lambda _, views: views.names_starting(incomplete), timeout_seconds=1)
    except (InvalidInput, Unavailable):
        return []


JobArgument = Annotated[
    str, typer.Argument(metavar="JOB", help="[NAMESPACE/]NAME[@RUN_ID]", autocompletion=_job_names)
]
JobsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="JOB...", help="[NAMESPACE/]NAME[@RUN_ID]", autocompletion=_job_names),
]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The job's namespace.")
]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE", help="A job's label. Repeatable.")
]
TopicOption = Annotated[
    str | None,
    typer.Option(envvar="PHALANX_TOPIC", metavar="NAME", help="Your team's own topic, if it has one."),
]


def split_name(job: str, namespace: str | None) -> tuple[str, str | None, str | None]:
    """The name, and the namespace and the run id if they were given. `NAME@` is the run with no id."""
    path, at, run_id = job.partition("@")
    prefix, _, name = path.rpartition("/")
    if prefix and namespace not in (None, prefix):
        raise InvalidInput("--namespace", f"is {namespace}, but the job is given as {job}")
    return name, prefix or namespace, run_id if at else None


def pairs(texts: Sequence[str] | None, flag: str) -> list[tuple[str, str]]:
    found = []
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInput(flag, f'"{text}" is not KEY=VALUE')
        found.append((key, value))
    return found


def labels_of(texts: Sequence[str] | None) -> list[tuple[str, str]]:
    """As in kubectl, one flag may hold several, with commas."""
    return pairs([part for text in texts or () for part in text.split(",")], "--label")


def selector_of(texts: Sequence[str] | None) -> dict[str, str]:
    """Refuses what no job could match, such as `a!=b`, or two values of one label."""
    wanted: dict[str, str] = {}
    for key, value in labels_of(texts):
        if wanted.setdefault(key, value) != value:
            raise InvalidInput("--label", f"gives {key} two values, and a job must have all the labels")
    check_labels(wanted, "--label")
    return wanted
