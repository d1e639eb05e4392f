"""`phalanx submit`."""

import re
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from phalanx.cli import pod_flags
from phalanx.cli.connecting import config_file, with_views
from phalanx.cli.naming import LabelOption, NamespaceOption, NodeSelectorOption, TopicOption, labels_of
from phalanx.cli.options import ConfigOption
from phalanx.cli.pod_flags import PodFlags, given
from phalanx.cli.printing import Output, OutputOption, note, print_records, say
from phalanx.cli.waiting import report_until_ended
from phalanx.formats.people.moments import parse_duration, parse_moment
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.conditions import When

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.model.jobs.commands import JobKey
    from phalanx.views.reads import Row, Views


def submit(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME|SCRIPT]", help="A name for a job made of flags, or an sbatch script."),
    ] = None,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="What its pods run.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--file", "-f", metavar="FILE", help="Jobs in YAML or JSON; - is standard input. Repeatable."),
    ] = None,
    image: pod_flags.ImageOption = None,
    replicas: Annotated[int | None, Option(metavar="N", help="How many pods. Default: 1.")] = None,
    gpus: pod_flags.GpusOption = None,
    cpu: pod_flags.CpuOption = None,
    memory: pod_flags.MemoryOption = None,
    env: pod_flags.EnvOption = None,
    node_selector: NodeSelectorOption = None,
    volume: pod_flags.VolumeOption = None,
    workdir: pod_flags.WorkdirOption = None,
    namespace: NamespaceOption = None,
    queue: pod_flags.QueueOption = None,
    run_id: Annotated[str | None, Option(metavar="ID", help="Tells runs of one name apart.")] = None,
    priority: Annotated[int | None, Option(metavar="N", help="Higher goes first in its queue.")] = None,
    min_available: Annotated[
        int | None, Option(metavar="N", help="The fewest pods with which it runs. Default: all.")
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="DURATION", help="Such as 45m or 1h30m. A short job can start earlier.")
    ] = None,
    warn: Annotated[
        str | None, Option(metavar="DURATION", help="Send SIGTERM so long before the limit.")
    ] = None,
    requeue: Annotated[bool, Option("--requeue", help="At its time limit, queue it again.")] = False,
    max_requeues: Annotated[int | None, Option(metavar="N", help="With --requeue. Default: 100.")] = None,
    array: Annotated[
        str | None, Option(metavar="INDEXES[%N]", help="A task for each index, N at a time, as in 0-499%20.")
    ] = None,
    retries: Annotated[int | None, Option(metavar="N", help="How often it runs again after failing.")] = None,
    framework: Annotated[str | None, Option(metavar="NAME", help="pytorch, jax, mpi or ray.")] = None,
    within: Annotated[
        str | None, Option(metavar="LABEL", help="Keep all pods on nodes with one value of this label.")
    ] = None,
    prefer: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Use few of its values. Repeatable, narrowest first.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="NODE,...", help="Never use these nodes. Repeatable.")
    ] = None,
    cluster: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only in this cluster. Repeatable.")
    ] = None,
    failover: Annotated[
        str | None, Option(metavar="DURATION", help="Start elsewhere if its cluster is silent for so long.")
    ] = None,
    depends_on: Annotated[
        list[str] | None, Option(metavar="NAME", help="Wait until this job has succeeded. Repeatable.")
    ] = None,
    after: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[@RUN_ID][:WHEN]", help="succeeded, failed, ended, started or sameIndex. Repeatable."
        ),
    ] = None,
    not_before: Annotated[
        str | None, Option(metavar="TIME", help="Such as 18:00, now+2h or 2030-01-31T08:00.")
    ] = None,
    hold: Annotated[bool, Option("--hold", help="Wait for `phalanx release`.")] = False,
    notify: Annotated[
        list[str] | None, Option(metavar="NAME", help="Tell this webhook when it ends. Repeatable.")
    ] = None,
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
      phalanx submit train.sbatch --image my/image

    With -f, the flags from --namespace to --label replace what the files say.
    """
    from phalanx.cli.job_files import checked_jobs
    from phalanx.config.loading import load_settings

    settings, pods = (
        load_settings(config_file(config)),
        PodFlags(image, gpus, cpu, memory, env, node_selector, volume, workdir),
    )
    role = pods.role() | given({"replicas": replicas})
    documents = _documents(name, command, files or [], role, array, settings)
    if wait and dry_run:
        raise InvalidInput("--wait", "has nothing to wait for with --dry-run")
    flags = {
        "namespace": namespace,
        "queue": queue,
        "runId": run_id,
        "priority": priority,
        "minAvailable": min_available,
        "timeLimitSeconds": None if time_limit is None else parse_duration(time_limit, "--time-limit"),
        "warnSeconds": None if warn is None else parse_duration(warn, "--warn"),
        "onTimeLimit": "requeue" if requeue else None,
        "maxRequeues": max_requeues,
        "array": None if array is None else _array(array),
        "after": list(map(_condition, after or ())),
        "notBefore": not_before
        and parse_moment(not_before, "--not-before", datetime.now().astimezone()).isoformat(),
        "retries": retries,
        "framework": framework,
        "topology": given({"required": within, "preferred": prefer}),
        "excludeNodes": [node for listed in exclude or () for node in listed.replace(",", " ").split()],
        "deviceTypes": pods.device_types,
        "clusters": cluster,
        "failoverSeconds": None if failover is None else parse_duration(failover, "--failover"),
        "dependsOn": depends_on,
        "hold": hold or None,
        "notify": notify,
        "labels": dict(labels_of(label)),
    }
    jobs = checked_jobs(documents, given(flags), settings)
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


def _documents(
    name: str | None,
    command: list[str] | None,
    files: list[Path],
    role: dict[str, Any],
    array: str | None,
    settings: "Settings",
) -> Iterable[tuple[str, Any]]:
    """A job's name has no point or slash, so one that has is a script's."""
    from phalanx.cli.job_files import SCRIPT_SUFFIXES, converted, documents_in, has_directives

    if len(files) == 1 and not name and files[0].suffix in SCRIPT_SUFFIXES:
        name, files = str(files[0]), []
    if files:
        if name or role:
            raise InvalidInput(
                "--file", "describes the job, so leave out its name, command and the pods' flags"
            )
        return documents_in(files)
    if name and Path(name).suffix.lower() in (".yaml", ".yml", ".json"):
        raise InvalidInput(name, "is a job file; write -f before it")
    if name and re.search(r"[./]", name) and (Path(name).exists() or Path(name).suffix in SCRIPT_SUFFIXES):
        (job,) = converted(Path(name), command or (), given({"nodes": role.get("replicas"), "array": array}))
        (own,) = job["roles"]
        own |= role | {key: own.get(key, {}) | role[key] for key in role.keys() & {"requests", "env"}}
        if not (own.get("image") or settings.defaults.image):
            raise InvalidInput(
                name, "needs an image to run in; give --image, or set defaults.image in your config"
            )
        return [(name, job)]
    if name and not command and has_directives(Path(name)):
        raise InvalidInput(
            name, f"is both a job's name and an sbatch script here; for the script, write ./{name}"
        )
    # The parser drops the `--`, and takes the command's first word for the name.
    if command and sys.argv[-len(command) - 2 :] == ["--", name, *command]:
        note(f'The job is named "{name}". If that is part of its command, write a NAME before the --.')
    if not (name and (role.get("image") or settings.defaults.image)):
        raise InvalidInput("", "give -f FILE, or a NAME and --image")
    return [("", {"name": name, "roles": [{"name": "worker"} | role | given({"command": command})]})]


def _array(text: str) -> dict[str, Any]:
    indexes, percent, most = text.partition("%")
    if percent and not re.fullmatch(r"[0-9]{1,9}", most):
        raise InvalidInput("--array", f'"{most}" after the % is not a number of tasks')
    return {"indexes": indexes} | ({"maxRunning": int(most)} if percent else {})


def _condition(text: str) -> dict[str, Any]:
    """A run id may have colons of its own."""
    job, colon, when = text.rpartition(":")
    if not colon or ("@" in job and when not in tuple(When)):
        job, when = text, ""
    name, at, run_id = job.partition("@")
    return given({"name": name, "when": when or None, "runId": run_id if at else None})


async def _submit(
    settings: "Settings",
    views: "Views",
    jobs: "Mapping[JobKey, Row]",
    topic: str | None,
    wait: bool,
    output: Output,
) -> int:
    from phalanx.adapters.reaching import asking

    async with asking(settings, views, topic) as commander:
        answers = await commander.ask([{"submit": body} for body in jobs.values()])
    for key, answer in zip(jobs, answers, strict=True):
        if answer["type"] == "rejected":
            note(f"error: {key} was rejected ({answer['reason']}): {answer['message']}")
        elif output is Output.TABLE:
            say(f"{key} {_outcome(answer)}")
    job_ids = [answer["job_id"] for answer in answers if answer["type"] != "rejected"]
    ended = await report_until_ended(views, await views.jobs_by_id(job_ids)) if wait else []
    succeeded = all(job["state"] == "succeeded" for job in ended)
    if output is not Output.TABLE:
        print_records(reversed(await views.jobs_by_id(job_ids)), output)
    return 0 if succeeded and len(job_ids) == len(jobs) else 1


def _outcome(answer: "Row") -> str:
    from phalanx.views.reads import ENDED

    if answer["type"] == "accepted":
        return "submitted"
    if answer["state"] in ENDED:
        return f"was submitted before and has ended as {answer['state']}; a new --run-id runs it again"
    return f"was submitted before and is {answer['state']}"
