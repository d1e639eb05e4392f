"""Sweeps, changes, windows and accounts, from the command line."""

from datetime import datetime

import yaml

from phalanx.adapters.reaching import open_views
from phalanx.config.loading import load_settings
from tests.rig.desk import command
from tests.rig.installation import role


def here(desk, verb, *arguments, **more):
    return command(verb, "-n", desk.namespace, *arguments, **more)


def test_a_throttled_sweep_is_one_line_and_its_failures_run_again(desk):
    here(desk, "submit", "sweep", "--image", "busybox", "--array", "0-2%2")
    (first,) = desk.rows("pods", 1, job="sweep", array_index=0, state="running")
    desk.rows("arrays", name="sweep", running_tasks=2)
    listed, waits = command("jobs", "sweep", "-s", "running").out.splitlines(), command("why", "sweep[2]").out
    desk.run(desk.installation.cluster.end_pod(first, {"phase": "Failed"}))
    here(desk, "cancel", "sweep[1-2]")
    waited = command("wait", "sweep")
    failed = command("jobs", "sweep", "--tasks", "-s", "failed", "-o", "json").json

    retried = here(desk, "retry", "sweep", "--failed")

    assert (len(listed), "2 running, 1 pending" in listed[1], "ArrayAtMax" in waits) == (2, True, True)
    assert (waited.code, [task["array_index"] for task in failed]) == (1, [0])
    assert retried.out == f"{desk.namespace}/sweep: 1 task will run again\n"
    desk.rows("arrays", name="sweep", running_tasks=1, cancelled_tasks=2)
    assert command("wait", "sweep", "--timeout", "1s").code == 124


def test_any_page_of_a_million_tasks_comes_within_the_dashboards_patience(desk):
    here(desk, "submit", "first", "--image", "busybox", "--hold")
    here(desk, "submit", "wide", "--image", "busybox", "--array", "0-999999", "--after", "first")
    here(desk, "cancel", "wide[0-499999,500001]")
    (array,) = desk.rows("arrays", 1, name="wide")

    async def pages():
        async with open_views(load_settings(desk.installation.config), None, timeout_seconds=5) as views:
            wanted = ((), 0), (["pending"], 0), ((), 999_998), (["failed"], 0)
            return [await views.tasks(array["job_id"], states, first, 3) for states, first in wanted]

    found = [[task["array_index"] for task in page] for page in desk.run(pages())]
    here(desk, "cancel", "wide", "first")

    assert found == [[0, 1, 2], [500_000, 500_002, 500_003], [999_998, 999_999], []]


def test_why_names_an_array_as_such_when_its_tasks_wait_each_for_their_own(desk):
    here(desk, "submit", "scores", "--image", "busybox", "--array", "0-3", "--after", "absent:sameIndex")
    desk.job("scores", array_index=0, reason="Dependency")

    said = command("why", "scores").out
    here(desk, "cancel", "scores")

    assert (said.splitlines()[0], "never submitted" in said) == (f"{desk.namespace}/scores: pending", True)


def test_what_describe_prints_can_be_submitted_again_by_who_may_read_it(desk):
    flags = ("--time-limit", "04:00:00", "--warn", "5m", "--requeue", "--workdir", "/work", "--hold")
    here(
        desk, "submit", "original", "--image", "busybox", *flags, "-e", "RATE=1e-3", "--", "sh", "-c", "a\nb"
    )
    owner = ("--config", desk.installation.config)

    printed = command("describe", "original", "-o", "yaml", *owner).out
    same, copy = (command("submit", "-f", "-", *more, stdin=printed) for more in ((), ("--run-id", "2")))
    spec = yaml.safe_load(command("describe", "original@2", "--spec", *owner).out)

    assert ("was submitted before" in same.out, copy.code) == (True, 0)
    assert spec == yaml.safe_load(printed)["spec"] | {"runId": "2"}
    assert (spec["timeLimitSeconds"], spec["warnSeconds"], spec["onTimeLimit"]) == (14400, 300, "requeue")
    assert command("describe", "original@2", "--spec").code == (0 if desk.api else 1)


def test_update_says_what_it_changed_or_why_not(desk):
    desk.submit("edited", role("worker", 2), hold=True)

    changed = here(desk, "update", "edited", "--time-limit", "2h", "-q", "speech", "--replicas", 3)
    refused = here(desk, "update", "edited", "-q", "visoin")

    assert (changed.code, refused.code, "vision" in refused.err) == (0, 1, True)
    desk.job("edited", time_limit_seconds=7200, queue="speech", replicas=3)


def test_cancel_by_user_names_the_namespaces_that_it_did_not_reach(desk):
    desk.submit("theirs", user="leaver", hold=True)

    at_home, everywhere = command("cancel", "-u", "leaver"), command("cancel", "-u", "leaver", "-A")

    assert (at_home.code, f"Jobs in {desk.namespace} match too" in at_home.err) == (4, True)
    assert everywhere.out == f"{desk.namespace}: cancelled 1 job that has the user leaver\n"


def test_a_window_is_added_listed_and_removed(desk):
    one_node = ("--node-selector", "kubernetes.io/hostname=n1")

    added = command("window", "add", "repair", *one_node, "--start", "now+2h", "--duration", "4h")
    (listed,) = command("window", "list", "-o", "json").json
    table = command("window", "list").out

    assert (added.out, listed["name"], "maintenance" in table) == ("repair: takes 1 node\n", "repair", True)
    assert [command("window", "remove", "repair").code for _ in range(2)] == [0, 4]


def test_a_windows_end_as_a_time_of_day_is_the_first_after_its_start(desk):
    command("window", "add", "night", "--all-nodes", "--start", "2099-01-31T22:00", "--end", "06:00")
    (listed,) = command("window", "list", "-o", "json").json
    command("window", "remove", "night")

    assert datetime.fromisoformat(listed["end"]) == datetime(2099, 2, 1, 6).astimezone()


def test_usage_is_summed_by_month_and_rolled_up(desk):
    for queue in ("vision", "speech"):
        desk.submit(
            f"in-{queue}", role(gpus=1, command="sleep 0.2"), queue=queue, until={"state": "succeeded"}
        )
        desk.rows("usage", queue=queue, resource="nvidia.com/gpu")

    rows = command("usage", "--by", "month", "--roll-up", "-o", "json").json

    hours = {row["queue"]: row["resource_hours"] for row in rows if row["resource"] == "nvidia.com/gpu"}
    assert abs(hours["research"] - hours["vision"] - hours["speech"]) < 1e-9 < hours["research"]
    assert {len(row["month"]) for row in rows} == {len("2030-01")}


def test_the_users_config_has_a_queue_a_namespace_and_an_image(desk, monkeypatch):
    for key, value in {"QUEUE": "speech", "NAMESPACE": desk.namespace, "IMAGE": "busybox"}.items():
        monkeypatch.setenv(f"PHALANX_DEFAULTS__{key}", value)

    assert command("submit", "plain").out == f"{desk.namespace}/plain submitted\n"
    assert command("cancel", "plain").code == 0
    desk.job("plain", queue="speech", state="cancelled")


def test_doctor_doubts_guarantees_that_no_node_can_keep(desk):
    queues = '[{"name": "a", "min": {"nvidia.com/gpu": 9999}}, {"name": "b", "min": {"nvidia.com/gpus": 1}}]'
    before = desk.installation.config.read_text()
    try:
        desk.installation.config.write_text(
            yaml.safe_dump(
                (old := yaml.safe_load(before)) | {"queues": old["queues"] + yaml.safe_load(queues)}
            )
        )
        desk.rows("queues", name="b", resource="nvidia.com/gpus")
        said = command("doctor").out
    finally:
        desk.installation.config.write_text(before)

    assert ("10,007" in said or "10007" in said, "nvidia.com/gpus" in said) == (True, True)
