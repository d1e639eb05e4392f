"""The arguments that name a job, and their completion in a shell."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from phalanx.cli.connecting import with_views
from phalanx.formats.checking.names import check_labels
from phalanx.model.errors import Denied, InvalidInput, Unavailable

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views


def _job_names(incomplete: str) -> list[str]:
    try:
        return with_views(None, lambda _, views: views.names_starting(incomplete), timeout_seconds=1)
    except (Denied, InvalidInput, Unavailable):
        return []


JobArgument = Annotated[
    str,
    typer.Argument(
        metavar="JOB", help="[NAMESPACE/]NAME[@RUN_ID]. NAME[7] is a task.", autocompletion=_job_names
    ),
]
JobsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="JOB...", help="[NAMESPACE/]NAME[@RUN_ID]. NAME[7] is a task.", autocompletion=_job_names
    ),
]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The job's namespace.")
]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE", help="A job's label. Repeatable.")
]
NodeSelectorOption = Annotated[
    list[str] | None,
    typer.Option("--node-selector", metavar="KEY=VALUE", help="A label of the nodes. Repeatable."),
]
TasksOption = Annotated[
    str | None, typer.Option("--tasks", metavar="INDEXES", help="Only these of an array, such as 3,10-19.")
]
TopicOption = Annotated[
    str | None,
    typer.Option(envvar="PHALANX_TOPIC", metavar="NAME", help="Your team's own topic, if it has one."),
]


def split_name(job: str, namespace: str | None) -> tuple[str, str | None, str | None, str | None]:
    """The name, and the namespace, run id and tasks if they were given. `NAME@` is the run with no id."""
    tasks = re.search(r"\[([^\]]*)\]", job)
    path, at, run_id = (job.replace(tasks[0], "") if tasks else job).partition("@")
    prefix, _, name = path.rpartition("/")
    if prefix and namespace not in (None, prefix):
        raise InvalidInput("--namespace", f"is {namespace}, but the job is given as {job}")
    if tasks and not tasks[1].strip():
        raise InvalidInput(job, "names no task; write such as sweep[7]")
    return name, prefix or namespace, run_id if at else None, tasks[1] if tasks else None


def home_of(settings: "Settings") -> str:
    from phalanx.contract.submits import DEFAULT_NAMESPACE

    return settings.defaults.namespace or DEFAULT_NAMESPACE


async def job_named(settings: "Settings", views: "Views", job: str, namespace: str | None) -> "Row":
    from phalanx.views.following import find_job, find_task

    name, namespace, run_id, task = split_name(job, namespace)
    if task and not re.fullmatch(r"[0-9]{1,9}", task):
        raise InvalidInput(job, "must name one task, as in sweep[7]")
    found = await find_job(views, name, namespace, run_id, home_of(settings))
    return await find_task(views, found["job_id"], int(task)) if task else found


def pairs(texts: Sequence[str] | None, flag: str) -> list[tuple[str, str]]:
    found = []
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInput(flag, f'"{text}" is not KEY=VALUE')
        found.append((key, value))
    return found


def labels_of(texts: Sequence[str] | None, flag: str = "--label") -> list[tuple[str, str]]:
    """As in kubectl, one flag may hold several, with commas."""
    return pairs([part for text in texts or () for part in text.split(",")], flag)


def selector_of(texts: Sequence[str] | None, flag: str = "--label") -> dict[str, str]:
    """Refuses what no job could match, such as `a!=b`, or two values of one label."""
    wanted: dict[str, str] = {}
    for key, value in labels_of(texts, flag):
        if wanted.setdefault(key, value) != value:
            raise InvalidInput(flag, f"gives {key} two values, and all the labels must match")
    check_labels(wanted, flag)
    return wanted
