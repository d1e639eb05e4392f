"""`phalanx why` and `phalanx describe`."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from phalanx.cli.connecting import with_views
from phalanx.cli.naming import JobArgument, NamespaceOption, job_named
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_fields, print_record, print_table, say
from phalanx.model.clusters import DEFAULT_CLUSTER

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views

_VERDICT_SECONDS = 3
_ROWS_FOR_PEOPLE = 50
_ROWS_FOR_SCRIPTS = 1_000_000
_WHY = ("job_id", "namespace", "name", "run_id", "pool", "queue", "state", "reason", "message", "position")


def why(
    job: JobArgument,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Say why a job waits, or why it is in its state."""
    from phalanx.formats.people.advice import advice
    from phalanx.views.shapes import key_of

    found, now, has_scheduler = with_views(
        config, lambda settings, views: _verdict(settings, views, job, namespace)
    )
    if output is not Output.TABLE:
        print_record({key: found[key] for key in (*_WHY, "promised_start", "estimated_start")}, output)
        return
    hint = advice(found["reason"]) if found["state"] in ("pending", "starting", "failed") else ""
    if not has_scheduler and found["state"] == "pending":
        hint = f"No scheduler works for the pool {found['pool']}; run `phalanx doctor`."
    say(f"{key_of(found)}: {found['state']}")
    print_fields(_status(found, now) | _counts(found) | {"Hint": hint})


def describe(
    job: JobArgument,
    spec: Annotated[bool, Option("--spec", help="Print only what was submitted, as a job file.")] = False,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Show a job with its pods, evictions and events. `submit -f` takes what -o yaml prints."""
    from phalanx.cli.job_files import NO_SPEC

    most = _ROWS_FOR_PEOPLE + 1 if output is Output.TABLE else _ROWS_FOR_SCRIPTS
    found, now = with_views(
        config, lambda settings, views: _everything(settings, views, job, namespace, most)
    )
    if spec and found["spec"] is None:
        note(f"error: what was submitted cannot be shown; {NO_SPEC}")
        raise Exit(1)
    if spec:
        print_record(found["spec"], Output.YAML if output is Output.TABLE else output)
    elif output is Output.TABLE:
        _print_job(found, now)
        _print_history(found, now)
    else:
        print_record(found, output)


async def _verdict(
    settings: "Settings", views: "Views", name: str, namespace: str | None
) -> "tuple[Row, datetime, bool]":
    """A job that has only just come is given a moment to be looked at."""
    import asyncio

    from phalanx.model.life.records import Reason

    job = await job_named(settings, views, name, namespace)
    of_array = {key: job[key] for key in ("array", "array_index")}
    if job["array"] and job["reason"] == Reason.QUEUED and not job["finished_at"]:
        # Its tasks wait for what the first of them does.
        for first in await views.tasks(job["job_id"], ["pending"], 0, 1):
            job = first | of_array
    workers = await views.workers()
    has_scheduler = any(each["service"] == "scheduler" and job["pool"] in each["pools"] for each in workers)
    for _ in range(_VERDICT_SECONDS * 10):
        if job["reason"] != Reason.QUEUED or not job["job_id"] or not has_scheduler:
            break
        await asyncio.sleep(0.1)
        job = next(iter(await views.jobs_by_id([job["job_id"]])), job) | of_array
    return job | {"message": await _in_full(views, job)}, await views.now(), has_scheduler


async def _in_full(views: "Views", job: "Row") -> str:
    """Its message, with what only a look beyond the job tells."""
    from phalanx.model.jobs.commands import JobKey
    from phalanx.model.jobs.conditions import Condition
    from phalanx.model.life.records import Reason
    from phalanx.model.scheduling.plans import WaitReason

    message: str = job["message"]
    if job["reason"] == Reason.DEPENDENCY:
        own = JobKey(job["namespace"], job["name"], job["run_id"])
        others = await views.never_submitted([Condition.of(each).key(own) for each in job["waiting_for"]])
        unknown = [each.name + f"@{each.run_id}" * (each.run_id != own.run_id) for each in others]
        run = (
            f' with the runId "{own.run_id}"'
            if any(each.run_id == own.run_id != "" for each in others)
            else ""
        )
        return f"{message}; never submitted{run}: {', '.join(unknown[:10])}" if unknown else message
    lacks_nodes = job["reason"] in [reason for reason in WaitReason if reason.wants_nodes]
    if lacks_nodes and len(await views.pools()) > 1:
        return f'{message} (in the pool "{job["pool"]}", which its queue uses)'
    return message


async def _everything(
    settings: "Settings", views: "Views", name: str, namespace: str | None, most: int
) -> "tuple[Row, datetime]":
    job = await job_named(settings, views, name, namespace)
    parts = {
        "pods": await views.pods(job["job_id"], most),
        "evictions": await views.evictions_of(job["job_id"], most),
        "events": await views.last_events(job["job_id"], most),
        "spec": await views.job_file(job),
    }
    return job | parts, await views.now()


def _status(job: "Row", now: datetime) -> dict[str, object]:
    from phalanx.formats.people.display import moment
    from phalanx.views.shapes import starts_of

    promised, estimated = starts_of(job)
    return {
        "Reason": job["reason"],
        "Message": job["message"],
        "Position": job["position"] and f"{job['position']:,} in the queue {job['queue']}",
        "Promised start": promised and f"{moment(promised, now)}; no later job may delay it",
        "Estimated start": estimated and f"{moment(estimated, now)}; not a promise",
    }


def _counts(job: "Row") -> dict[str, str]:
    from phalanx.views.shapes import task_counts

    return {"Tasks": task_counts(job["array"])} if job["array"] else {"Pods": _pod_counts(job)}


def _pod_counts(job: "Row") -> str:
    counts = f"{job['running']} of {job['replicas']} running"
    counts += f", {job['succeeded']} succeeded" if job["succeeded"] else ""
    return counts + (f"; it needs {job['min_available']} at once" if job["finished_at"] is None else "")


def _print_job(job: "Row", now: datetime) -> None:
    from phalanx.formats.people.display import duration, moment, requests
    from phalanx.views.shapes import conditions_of, name_of

    print_fields(
        {
            "Name": name_of(job),
            "Namespace": job["namespace"],
            "Run id": job["run_id"],
            "Job id": job["job_id"],
            "User": job["owner"],
            "Labels": ", ".join(f"{key}={value}" for key, value in job["labels"].items()),
            "Queue": f"{job['queue']}, in the pool {job['pool']}",
            "Cluster": None if job["cluster"] == DEFAULT_CLUSTER else job["cluster"],
            "Priority": job["priority"],
            "Requests": requests(job["requests"]),
            "Time limit": job["time_limit_seconds"] and duration(job["time_limit_seconds"]),
            **conditions_of(job),
            "State": job["state"],
            **_status(job, now),
            **_counts(job),
            "Attempt": job["attempt"],
            "Submitted": moment(job["submitted_at"], now),
            "Started": moment(job["started_at"], now),
            "Finished": moment(job["finished_at"], now),
        }
    )


def _print_history(job: "Row", now: datetime) -> None:
    from phalanx.formats.people.display import duration, timestamp
    from phalanx.views.shapes import run_seconds

    pods = [
        [
            *(pod["name"], pod["attempt"], pod["node"], pod["state"], pod["exit_code"]),
            None if (ran := run_seconds(pod, now)) is None else duration(ran),
            ": ".join(filter(None, (pod["reason"], pod["message"]))),
        ]
        for pod in job["pods"]
    ]
    _section(["POD", "ATTEMPT", "NODE", "STATE", "EXIT", "TIME", "REASON"], pods)
    evictions = [
        [
            timestamp(each["at"]),
            each["pod"],
            each["ground"],
            f"{each['for_namespace']}/{each['for_job']}".lstrip("/"),
        ]
        for each in job["evictions"]
    ]
    _section(["EVICTED", "POD", "GROUND", "FOR"], evictions)
    events = [
        [timestamp(each["at"]), each["type"], each["reason"], each["message"]] for each in job["events"]
    ]
    _section(["TIME", "EVENT", "REASON", "MESSAGE"], events)


def _section(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print()
        print_table(headers, rows)
    if len(rows) > _ROWS_FOR_PEOPLE:
        print("There may be more; -o yaml shows all.")
