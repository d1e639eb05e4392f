"""The commands against running services, with a login that has only the reader role."""

import json
import os
import signal
import subprocess
import sys

import pytest
import yaml

from phalanx.cli import jobs as jobs_command
from tests.rig.desk import command, only_direct
from tests.rig.installation import role


def submit(desk, *flags):
    return command("submit", "-n", desk.namespace, "--image", "busybox", *flags)


def test_wait_exits_as_the_job_ends_and_a_repeat_says_so(desk):
    good = submit(desk, "good", "--gpus", 2, "-q", "speech", "--wait", "-o", "json", "--", "sleep", "0.2")
    again = submit(desk, "good", "--gpus", 2, "-q", "speech", "--", "sleep", "0.2")
    bad = submit(desk, "bad", "--wait", "--", "sh", "-c", "exit 7")
    described = command("describe", "bad", "-o", "json").json

    assert (good.code, good.json[0]["state"], good.json[0]["requests"]) == (
        0,
        "succeeded",
        {"nvidia.com/gpu": 2},
    )
    assert (again.code, "has ended as succeeded" in again.out) == (0, True)
    assert (bad.code, "exit code 7" in bad.err) == (1, True)
    assert [pod["exit_code"] for pod in described["pods"]] == [7]
    assert (described["events"][0]["type"], described["events"][-1]["type"]) == ("accepted", "failed")
    assert described["pods"][0]["name"] in command("describe", "bad").out


def test_a_rejection_is_reported_and_the_other_jobs_go_in(desk):
    documents = [{"name": "lost", "queue": "visoin"}, {"name": "kept"}]
    text = yaml.safe_dump_all(each | {"roles": [role()]} for each in documents)

    result = command("submit", "-f", "-", "-n", desk.namespace, stdin=text)
    asked = command("why", "lost")

    assert (result.code, result.out) == (1, f"{desk.namespace}/kept submitted\n")
    assert "lost was rejected (UnknownQueue)" in result.err
    assert (asked.code, 'it was rejected: queue: "visoin"' in asked.err) == (4, True)


@only_direct
def test_a_teams_topic_reaches_only_its_queue(desk):
    topic = ("--topic", f"{desk.installation.prefix}.speech")

    assert submit(desk, "own", "-q", "speech", *topic).code == 0
    assert "(Forbidden)" in submit(desk, "others", "-q", "vision", *topic).err


def test_why_names_the_resource_and_the_numbers_right_after_a_submit(desk):
    submit(desk, "large", "--replicas", 5, "--gpus", 8)

    result = command("why", "large")

    assert result.code == 0
    assert all(part in result.out for part in ("TooLarge", "40 nvidia.com/gpu", "16"))


def test_promised_and_estimated_starts_are_told_apart(desk):
    desk.submit("full", role(replicas=2, gpus=8), timeLimitSeconds=600, until={"state": "running"})
    desk.submit("head", role(replicas=2, gpus=8), timeLimitSeconds=600)
    desk.submit("behind", role(replicas=2, gpus=8), timeLimitSeconds=600)
    desk.until(
        lambda: desk.installation.sql(
            "SELECT FROM pending_jobs WHERE name = 'behind' AND estimated_start > now()"
        )
    )

    for verb in ("why", "describe"):
        head, behind = command(verb, "head").out, command(verb, "behind").out
        assert ("Promised start" in head, "Estimated start" in head) == (True, False)
        assert ("Promised start" in behind, "Estimated start" in behind) == (False, True)


def test_a_job_is_held_reprioritized_released_and_cancelled(desk):
    desk.submit("steered", role(gpus=9))
    name = f"{desk.namespace}/steered"

    assert command("hold", name).code == 0
    assert command("why", name, "-o", "json").json["reason"] == "Held"
    assert command("reprioritize", name, -5).out == f"{name}: priority 0 is now -5\n"
    assert command("release", name).out == f"{name}: released\n"
    assert command("cancel", "steered").code == 4
    assert command("cancel", name).out == f"{name} cancelled\n"
    assert (command("cancel", name).code, command("hold", name).code) == (0, 1)
    assert desk.job("steered")["priority"] == -5


def test_a_pipeline_says_what_it_waits_for_and_runs_once_released(desk):
    def stage(name, *flags):
        return submit(desk, name, "--run-id", "mon", "--image", "busybox", *flags, "--", "sleep", "0")

    host = "kubernetes.io/hostname"
    last = ("report", "--depends-on", "prepare", "--within", host, "--prefer", "rack", "--prefer", "zone")
    stage("prepare", "--hold")
    stage(*last)
    held, later = command("why", "prepare").out, " ".join(command("describe", "report").out.split())
    columns = command("jobs", "-o", "csv").out.splitlines()[0].split(",")
    command("release", "prepare", "-n", desk.namespace)

    assert ("`phalanx release`" in held, "to succeed: prepare" in later) == (True, True)
    assert f"Within one: {host} Prefers one: rack, zone Waits for: prepare" in later
    assert columns[22:] == [
        "finished_at",
        "position",
        "promised_start",
        "estimated_start",
        "topology",
        "held",
        "waiting_for",
        "array_index",
        "array_id",
        "requeues",
        "owner_verified",
        "cluster",
        "unknown_since",
        "array",
    ]
    assert stage(*last, "--wait").code == 0


def test_a_change_never_guesses_among_runs(desk):
    for run in ("mon", "tue"):
        desk.submit("nightly", role(gpus=9), runId=run)
    here = ("-n", desk.namespace)

    unclear = command("cancel", "nightly", *here)
    command("cancel", "nightly@tue", *here)
    left = command("why", "nightly", "-o", "json").json

    assert (unclear.code, "nightly@tue or nightly@mon" in unclear.err) == (2, True)
    assert (left["run_id"], left["state"]) == ("mon", "pending")
    assert "(run mon) cancelled" in command("cancel", "nightly", *here).out


def test_jobs_are_filtered_paged_and_cancelled_by_label(desk, monkeypatch):
    monkeypatch.setattr(jobs_command, "_PAGE", 2)
    monkeypatch.setattr(jobs_command, "_FOR_PEOPLE", 3)
    for number in range(5):
        user = "=cmd|\x1b[2J" if number == 4 else "u"
        desk.submit(f"sweep-{number}", role(gpus=9), labels={"sweep": "lr"}, user=user, queue="vision")

    def names(*flags):
        return [job["name"][-1] for job in command("jobs", "-o", "json", *flags).json]

    table = command("jobs", "-l", "sweep=lr")
    assert names("-l", "sweep=lr") == names("SWEEP-") == list("43210")
    assert names("-u", "u", "-q", "vision", "-s", "pending", "--limit", 3) == list("321")
    assert names("sweep", "-s", "running") == names("-n", "none") == names("%") == names("';--") == []
    assert (table.out.count("sweep-"), "newest 3" in table.err) == (3, True)
    assert "=cmd|\\x1b[2J" in table.out
    assert '"\'=cmd|\\x1b[2J"' in command("jobs", "sweep-4", "-o", "csv").out
    assert "cancelled 5 jobs" in command("cancel", "-l", "sweep=lr", "-n", desk.namespace).out


def test_watch_shows_a_job_leave_the_filter_and_ends_on_ctrl_c(desk):
    desk.submit("watched", role(gpus=9), until={"reason": "TooLarge"})
    arguments = [sys.executable, "-m", "phalanx", "jobs", "watched", "-s", "pending", "-w", "-o", "json"]

    def as_from_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, preexec_fn=as_from_a_terminal, **pipes) as watch:
        try:
            first = json.loads(watch.stdout.readline())
            command("cancel", f"{desk.namespace}/watched")
            second = json.loads(watch.stdout.readline())
        finally:
            watch.send_signal(signal.SIGINT)
        assert (watch.stderr.read().strip(), watch.wait()) == (b"", 130)
    assert (first["state"], second["state"]) == ("pending", "cancelled")


def test_queues_nodes_and_usage_show_what_runs(desk):
    desk.submit("user", role(replicas=2, gpus=6), queue="vision", user="counted", until={"state": "running"})
    desk.rows("queues", name="research", resource="nvidia.com/gpu", used=12)

    queues = [line.split() for line in command("queues").out.splitlines()]
    used = command("usage", "--by", "user", "-o", "json").json
    hours = {row["resource"]: row["resource_hours"] for row in used if row["owner"] == "counted"}

    assert ["vision", "default", "nvidia.com/gpu", "12", "0", "8", "-", "1"] in queues
    assert command("nodes").out.splitlines()[1].split() == [
        "n1",
        "default",
        "Ready",
        "-",
        "6/8",
        "1/64",
        "0/256Gi",
    ]
    assert hours["nvidia.com/gpu"] == pytest.approx(6 * hours["cpu"])
    assert "counted" in command("usage", "--by", "user").out
    assert command("usage", "--until", "2001-01-01", "-o", "json").json == []


def test_the_shell_completes_job_names(desk):
    desk.submit("completed-by-tab")
    words = {"_PHALANX_COMPLETE": "complete_bash", "COMP_WORDS": "phalanx why completed-", "COMP_CWORD": "2"}

    ran = subprocess.run([sys.executable, "-m", "phalanx"], env=os.environ | words, capture_output=True)

    assert ran.stdout.split() == [b"completed-by-tab"]


@only_direct
def test_replay_runs_a_trace_in_its_teams_queues(desk, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text(
        "timestamp,duration,num_gpus,cluster\n2017-10-01 00:05:00,20,16,vision\n2017-10-01 00:00:00,20,1,x\n"
    )

    result = command("replay", trace, "--speed", 1000, "-n", desk.namespace, "-o", "json")
    first, second = (desk.job(name, run_id=result.json["run_id"]) for name in ("job-1", "job-2"))

    assert (result.code, result.json["succeeded"], result.json["pods"]) == (0, 2, 3)
    assert (first["queue"], second["queue"], second["replicas"]) == ("default", "vision", 2)


@only_direct
def test_replay_fails_and_cleans_up_when_a_job_can_never_run(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("phalanx.cli.replaying._HOPELESS_SECONDS", 0)
    trace = tmp_path / "trace.csv"
    trace.write_text("timestamp,duration,num_gpus,cluster\n2017-10-01 00:00:00,20,64,giants\n")

    result = command("replay", trace, "-n", desk.namespace)

    assert (result.code, "1 cannot run" in result.out, "TooLarge" in result.out) == (1, True, True)
    assert desk.rows("jobs", 1, owner="giants")[0]["state"] == "cancelled"


def test_why_names_a_dependency_that_was_never_submitted(desk):
    desk.submit("exists", hold=True)
    desk.submit("last", dependsOn=["exists", "misspelt"])

    assert command("why", "last", "-o", "json").json["message"].endswith("; never submitted: misspelt")
