"""`phalanx cancel`, `reprioritize`, `hold` and `release`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit

from phalanx.cli.connecting import with_views
from phalanx.cli.naming import (
    JobArgument,
    JobsArgument,
    LabelOption,
    NamespaceOption,
    TopicOption,
    selector_of,
    split_name,
)
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, say
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.adapters.postgres.views import Row, Views
    from phalanx.config.settings import Settings

NO_SUCH_JOB = 4


def cancel(
    jobs: JobsArgument = None,
    label: LabelOption = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Stop jobs, by name or by labels."""
    if bool(jobs) == bool(label):
        raise InvalidInput("", "give either the jobs' names or --label")
    _Change("cancel", jobs or (), namespace, {"labels": selector_of(label)}).make(output, topic, config)


def reprioritize(
    job: JobArgument,
    priority: Annotated[int, Argument(help="Higher goes first in its queue. It may be negative.")],
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Set a job's priority."""
    _Change("reprioritize", [job], namespace, {"priority": priority}).make(output, topic, config)


def hold(
    jobs: JobsArgument,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Keep pending jobs from starting."""
    _Change("hold", jobs or (), namespace, {}).make(output, topic, config)


def release(
    jobs: JobsArgument,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Let held jobs start."""
    _Change("release", jobs or (), namespace, {}).make(output, topic, config)


@dataclass(frozen=True, slots=True)
class _Change:
    verb: str
    jobs: Sequence[str]
    namespace: str | None
    fields: Mapping[str, Any]

    def make(self, output: Output, topic: str | None, config: Path | None) -> None:
        from phalanx.adapters.postgres.views_shapes import key_of
        from phalanx.contract.rejections import Refusal

        answers = with_views(config, lambda settings, views: self._ask(settings, views, topic))
        for answer in answers:
            if answer["type"] == "rejected":
                note(f"error: rejected ({answer['reason']}): {answer['message']}")
            elif output is Output.TABLE:
                done = self.verb == "cancel" and answer["type"] == "accepted" and self.jobs
                subject = key_of(answer) if self.jobs else answer["namespace"]
                say(f"{subject} cancelled" if done else f"{subject}: {answer['message']}")
        if output is not Output.TABLE:
            print_records(answers, output)
        if reasons := {answer["reason"] for answer in answers if answer["type"] == "rejected"}:
            raise Exit(NO_SUCH_JOB if reasons == {Refusal.NOT_FOUND} else 1)

    async def _ask(self, settings: "Settings", views: "Views", topic: str | None) -> "list[Row]":
        from phalanx.adapters.commanding import commanding

        identities = [await self._identity(views, job) for job in self.jobs]
        sweep = {"namespace": self.namespace}
        async with commanding(settings, views, topic) as commander:
            return await commander.ask(
                [{self.verb: each | dict(self.fields)} for each in identities or [sweep]]
            )

    async def _identity(self, views: "Views", job: str) -> dict[str, str | None]:
        """Never reaches into another namespace, and never picks among several unfinished runs."""
        from phalanx.contract.submits import DEFAULT_NAMESPACE

        name, namespace, run_id = split_name(job, self.namespace)
        if run_id is None:
            runs = await views.jobs_named(name, namespace or DEFAULT_NAMESPACE, None)
            left = [run["run_id"] for run in runs if run["finished_at"] is None]
            if len(left) > 1 and "" not in left:
                choices = " or ".join(f"{name}@{each}" for each in left)
                raise InvalidInput(job, f"has several unfinished runs; write {choices}")
            run_id = min(left) if left else runs[0]["run_id"] if runs else None
        return {"name": name, "namespace": namespace, "runId": run_id}
