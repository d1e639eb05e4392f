"""`phalanx submit`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from phalanx.cli.connecting import config_file, with_views
from phalanx.cli.naming import LabelOption, NamespaceOption, TopicOption, labels_of, pairs
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, say
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.adapters.postgres.views import Row, Views
    from phalanx.config.settings import Settings
    from phalanx.model.jobs.commands import JobKey


def submit(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The name of a job made of flags.")] = None,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="What its pods run.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--file", "-f", metavar="FILE", help="Jobs in YAML or JSON; - is standard input. Repeatable."),
    ] = None,
    image: Annotated[str | None, Option("--image", metavar="IMAGE", help="The container image.")] = None,
    replicas: Annotated[int | None, Option(metavar="N", help="How many pods. Default: 1.")] = None,
    gpus: Annotated[
        str | None, Option(metavar="[TYPE,...:]N", help="For each pod, such as 8, 0.25 or h100,a100:8.")
    ] = None,
    cpu: Annotated[str | None, Option(metavar="QUANTITY", help="Cores for each pod, such as 500m.")] = None,
    memory: Annotated[str | None, Option(metavar="QUANTITY", help="For each pod, such as 16Gi.")] = None,
    env: Annotated[
        list[str] | None, Option("--env", "-e", metavar="KEY=VALUE", help="A variable. Repeatable.")
    ] = None,
    namespace: NamespaceOption = None,
    queue: Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="The job's queue.")] = None,
    run_id: Annotated[str | None, Option(metavar="ID", help="Tells runs of one name apart.")] = None,
    priority: Annotated[int | None, Option(metavar="N", help="Higher goes first in its queue.")] = None,
    min_available: Annotated[
        int | None, Option(metavar="N", help="The fewest pods with which it runs. Default: all.")
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="DURATION", help="Such as 45m or 1h30m. A short job can start earlier.")
    ] = None,
    retries: Annotated[int | None, Option(metavar="N", help="How often it runs again after failing.")] = None,
    framework: Annotated[str | None, Option(metavar="NAME", help="pytorch sets what torchrun needs.")] = None,
    within: Annotated[
        str | None, Option(metavar="LABEL", help="Keep all pods on nodes with one value of this label.")
    ] = None,
    prefer: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Use few of its values. Repeatable, narrowest first.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="NODE,...", help="Never use these nodes. Repeatable.")
    ] = None,
    depends_on: Annotated[
        list[str] | None, Option(metavar="NAME", help="Wait until this job has succeeded. Repeatable.")
    ] = None,
    hold: Annotated[bool, Option("--hold", help="Wait for `phalanx release`.")] = False,
    label: LabelOption = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the end, and exit 1 unless all succeed.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the jobs here, and send nothing.")] = False,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Submit jobs from files, or one job from flags.

    \b
      phalanx submit -f job.yaml
      phalanx submit train --image my/image --replicas 4 --gpus 8 -- torchrun train.py

    With -f, the flags from --namespace to --label replace what the files say.
    """
    from phalanx.cli.job_files import checked_jobs, documents_in, seconds_of
    from phalanx.config.loading import load_settings

    device_types, _, count = (gpus or "").rpartition(":")
    each = None if gpus is None else int(count) if count.isdecimal() else count
    requests = _given({"nvidia.com/gpu": each, "cpu": cpu, "memory": memory})
    role = _given(
        {
            "image": image,
            "replicas": replicas,
            "command": command,
            "requests": requests,
            "env": dict(pairs(env, "--env")),
        }
    )
    if files and (name or role):
        raise InvalidInput("--file", "describes the job, so leave out its name, command and the pods' flags")
    # The parser drops the `--`, and takes the command's first word for the name.
    if command and sys.argv[-len(command) - 2 :] == ["--", name, *command]:
        note(f'The job is named "{name}". If that is part of its command, write a NAME before the --.')
    if not files and not (name and image):
        raise InvalidInput("", "give -f FILE, or a NAME and --image")
    if wait and dry_run:
        raise InvalidInput("--wait", "has nothing to wait for with --dry-run")
    flags = {
        "namespace": namespace,
        "queue": queue,
        "runId": run_id,
        "priority": priority,
        "minAvailable": min_available,
        "timeLimitSeconds": None if time_limit is None else seconds_of(time_limit, "--time-limit"),
        "retries": retries,
        "framework": framework,
        "topology": _given({"required": within, "preferred": prefer}),
        "excludeNodes": [node for listed in exclude or () for node in listed.replace(",", " ").split()],
        "deviceTypes": device_types.replace(",", " ").split(),
        "dependsOn": depends_on,
        "hold": hold or None,
        "labels": dict(labels_of(label)),
    }
    of_flags = iter([("", {"name": name, "roles": [{"name": "worker"} | role]})])
    limits = load_settings(config_file(config)).limits
    jobs = checked_jobs(documents_in(files) if files else of_flags, _given(flags), limits)
    if not dry_run:
        raise Exit(
            with_views(config, lambda settings, views: _submit(settings, views, jobs, topic, wait, output))
        )
    if output is Output.TABLE:
        print("\n".join(f"{key} is valid, and was not sent" for key in jobs))
    elif output is Output.CSV:
        print_records(({"job": body} for body in jobs.values()), output)
    else:
        print_records(jobs.values(), output)


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


async def _submit(
    settings: "Settings",
    views: "Views",
    jobs: "Mapping[JobKey, Row]",
    topic: str | None,
    wait: bool,
    output: Output,
) -> int:
    from phalanx.adapters.commanding import commanding

    async with commanding(settings, views, topic) as commander:
        answers = await commander.ask([{"submit": body} for body in jobs.values()])
    for key, answer in zip(jobs, answers, strict=True):
        if answer["type"] == "rejected":
            note(f"error: {key} was rejected ({answer['reason']}): {answer['message']}")
        elif output is Output.TABLE:
            say(f"{key} {_outcome(answer)}")
    job_ids = [answer["job_id"] for answer in answers if answer["type"] != "rejected"]
    succeeded = await _wait(views, job_ids) if wait else True
    if output is not Output.TABLE:
        print_records(reversed(await views.jobs_by_id(job_ids)), output)
    return 0 if succeeded and len(job_ids) == len(jobs) else 1


def _outcome(answer: "Row") -> str:
    from phalanx.adapters.postgres.views import ENDED

    if answer["type"] == "accepted":
        return "submitted"
    if answer["state"] in ENDED:
        return f"was submitted before and has ended as {answer['state']}; a new --run-id runs it again"
    return f"was submitted before and is {answer['state']}"


async def _wait(views: "Views", job_ids: list[int]) -> bool:
    import asyncio

    from phalanx.adapters.following import follow_jobs
    from phalanx.adapters.postgres.views_shapes import key_of
    from phalanx.model.life.records import Reason

    succeeded = 0
    try:
        async for job in follow_jobs(views, job_ids):
            succeeded += job["state"] == "succeeded"
            if job["reason"] != Reason.QUEUED:
                note(f"{key_of(job)} {job['state']}" + (f": {job['message']}" if job["message"] else ""))
    except asyncio.CancelledError:
        note("The jobs go on; `phalanx cancel` stops them.")
        raise
    return succeeded == len(job_ids)
