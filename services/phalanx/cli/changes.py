"""`phalanx cancel`, `reprioritize`, `hold`, `release`, `update` and `retry`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from phalanx.cli.connecting import with_views
from phalanx.cli.naming import (
    JobArgument,
    JobsArgument,
    LabelOption,
    NamespaceOption,
    TasksOption,
    TopicOption,
    home_of,
    selector_of,
    split_name,
)
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, say
from phalanx.formats.people.moments import parse_duration
from phalanx.model.errors import Denied, InvalidInput

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views

NO_SUCH_JOB = 4


class Unfinished(StrEnum):
    PENDING = "pending"
    RUNNING = "running"


def cancel(
    jobs: JobsArgument = None,
    tasks: TasksOption = None,
    label: LabelOption = None,
    user: Annotated[str | None, Option("--user", "-u", metavar="NAME", help="This user's jobs.")] = None,
    queue: Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="This queue's jobs.")] = None,
    state: Annotated[Unfinished | None, Option("--state", "-s", help="The jobs in this state.")] = None,
    namespace: NamespaceOption = None,
    everywhere: Annotated[bool, Option("--all-namespaces", "-A", help="Select in every namespace.")] = False,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Stop jobs: by name, or all of one namespace that match --label, --user, --queue and --state."""
    if bool(jobs) == bool(label or user or queue or state) or (everywhere and (jobs or namespace)):
        raise InvalidInput("", "give either the jobs' names, or --label, --user, --queue or --state")
    if jobs:
        _Change("cancel", jobs, namespace, {"indexes": tasks}).make(output, topic, config)
        return
    selection = {"labels": selector_of(label), "user": user, "queue": queue, "state": state, "indexes": tasks}

    async def sweep(settings: "Settings", views: "Views") -> "list[Row]":
        from phalanx.views.reads import JobFilter

        states = ["starting", "running"] * (state != "pending") + ["pending"] * (state != "running")
        found = (
            []
            if namespace
            else await views.namespaces_with(JobFilter(states, None, queue, user, selector_of(label)))
        )
        chosen = found if everywhere and found else [namespace or home_of(settings)]
        if others := [each for each in found if each not in chosen]:
            note(
                f"This reaches only {chosen[0]}. Jobs in {', '.join(others)} match too: "
                "add -n NAME, or -A for all."
            )
        return await ask(
            settings, views, topic, [{"cancel": selection | {"namespace": each}} for each in chosen]
        )

    conclude(with_views(config, sweep), output, lambda answer: f"{answer['namespace']}: {answer['message']}")


def reprioritize(
    job: JobArgument,
    priority: Annotated[int, Argument(help="Higher goes first in its queue. It may be negative.")],
    tasks: TasksOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Set a job's priority."""
    _Change("reprioritize", [job], namespace, {"priority": priority, "indexes": tasks}).make(
        output, topic, config
    )


def hold(
    jobs: JobsArgument,
    tasks: TasksOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Keep pending jobs from starting."""
    _Change("hold", jobs or (), namespace, {"indexes": tasks}).make(output, topic, config)


def release(
    jobs: JobsArgument,
    tasks: TasksOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Let held jobs start."""
    _Change("release", jobs or (), namespace, {"indexes": tasks}).make(output, topic, config)


def retry(
    jobs: JobsArgument,
    failed: Annotated[
        bool, Option("--failed", help="Only what has failed, and not what was cancelled.")
    ] = False,
    tasks: TasksOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Run jobs or tasks again that failed or were cancelled, and the jobs that failed for want of them."""
    _Change("retry", jobs or (), namespace, {"failedOnly": failed, "indexes": tasks}).make(
        output, topic, config
    )


def update(
    job: JobArgument,
    time_limit: Annotated[str | None, Option(metavar="DURATION", help="Such as 48h, from its start.")] = None,
    queue: Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="Only while it waits.")] = None,
    replicas: Annotated[
        list[str] | None, Option(metavar="[ROLE=]N", help="Repeatable. The role is worker by default.")
    ] = None,
    max_running: Annotated[int | None, Option(metavar="N", help="Of an array. 0 lifts the limit.")] = None,
    force: Annotated[
        bool, Option("--force", help="For administrators: nothing refuses the time limit.")
    ] = False,
    tasks: TasksOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Change a job that has not ended. More time must pass every limit, budget, window and promise again."""
    fields = {
        "timeLimitSeconds": None if time_limit is None else parse_duration(time_limit, "--time-limit"),
        "replicas": {
            role or "worker": count for role, _, count in (each.rpartition("=") for each in replicas or ())
        },
    }
    fields_given = fields | {"queue": queue, "maxRunning": max_running, "force": force, "indexes": tasks}
    _Change("update", [job], namespace, fields_given).make(output, topic, config)


async def ask(
    settings: "Settings", views: "Views", topic: str | None, commands: Sequence[Mapping[str, Any]]
) -> "list[Row]":
    from phalanx.adapters.reaching import asking

    async with asking(settings, views, topic) as commander:
        return await commander.ask(commands)


def conclude(answers: "Sequence[Row]", output: Output, text_of: "Callable[[Row], str]") -> None:
    from phalanx.contract.rejections import Refusal

    for answer in answers:
        if answer["type"] == "rejected":
            note(f"error: rejected ({answer['reason']}): {answer['message']}")
        elif output is Output.TABLE:
            say(text_of(answer))
    if output is not Output.TABLE:
        print_records(answers, output)
    if reasons := {answer["reason"] for answer in answers if answer["type"] == "rejected"}:
        raise Exit(NO_SUCH_JOB if reasons == {Refusal.NOT_FOUND} else 1)


@dataclass(frozen=True, slots=True)
class _Change:
    verb: str
    jobs: Sequence[str]
    namespace: str | None
    fields: Mapping[str, Any]

    def make(self, output: Output, topic: str | None, config: Path | None) -> None:
        from phalanx.views.shapes import key_of

        async def asked(settings: "Settings", views: "Views") -> "list[Row]":
            bodies = [{**self.fields, **await self._identity(settings, views, job)} for job in self.jobs]
            return await ask(settings, views, topic, [{self.verb: body} for body in bodies])

        def text_of(answer: "Row") -> str:
            return key_of(answer) + (
                " cancelled" if answer["message"] == "cancelling" else f": {answer['message']}"
            )

        conclude(with_views(config, asked), output, text_of)

    async def _identity(self, settings: "Settings", views: "Views", job: str) -> dict[str, str | None]:
        """Never reaches into another namespace, and never picks among several unfinished runs."""
        name, namespace, run_id, tasks = split_name(job, self.namespace)
        namespace = namespace or home_of(settings)
        if run_id is None:
            runs = []
            with suppress(Denied):
                runs = await views.jobs_named(name, namespace, None)
            left = [run["run_id"] for run in runs if run["finished_at"] is None]
            if len(left) > 1 and "" not in left:
                choices = " or ".join(f"{name}@{each}" for each in left)
                raise InvalidInput(job, f"has several unfinished runs; write {choices}")
            run_id = min(left) if left else runs[0]["run_id"] if runs else None
        return {"name": name, "namespace": namespace, "runId": run_id} | ({"indexes": tasks} if tasks else {})
