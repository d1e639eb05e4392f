"""The public client, with a login that has only the reader role."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from phalanx.client import Client, NotFound, PhalanxError, Rejected, Unreachable
from tests.rig.desk import WAYS, at_a_desk, only_direct
from tests.rig.installation import role


@pytest.fixture(scope="module", params=WAYS)
def shared_desk(request, sandbox, tmp_path_factory):
    with at_a_desk(sandbox, tmp_path_factory.mktemp("client"), request.param) as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    return shared_desk


@pytest.fixture
def client(desk):
    with Client() as client:
        yield client


@pytest.fixture
def job(desk):
    return lambda name, **fields: {"name": name, "namespace": desk.namespace, "roles": [role(**fields)]}


def test_events_follow_a_job_to_its_end(client, job):
    submitted = client.submit(job("followed", replicas=2, command="sleep 0.5"))

    events = list(client.events(submitted))
    ended = client.wait(submitted)

    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert (events[0].type, events[-1].type) == ("accepted", "succeeded")
    assert (ended.state, ended.finished_at) == ("succeeded", events[-1].at)
    assert client.submit(job("followed", replicas=2, command="sleep 0.5")) == ended == client.cancel(ended)
    assert client.job("followed", namespace=ended.namespace) == ended
    assert client.wait(submitted, timeout_seconds=0) == ended


def test_a_job_outlasts_a_timeout_and_another_thread_can_cancel_it(client, job):
    submitted = client.submit(job("endless"))

    with pytest.raises(TimeoutError):
        client.wait(submitted, timeout_seconds=0.1)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.wait, submitted)
        assert client.cancel(submitted).state == waiting.result().state == "cancelled"


def test_a_wait_outlasts_lost_connections(client, job, desk):
    submitted = client.submit(job("patient"))
    cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1"

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.wait, submitted)
        assert desk.run(desk.installation.sql(cut, "phalanx-reader"))
        desk.run(desk.installation.command("cancel", "patient"))
        assert waiting.result().state == "cancelled"


def test_refusals_have_their_reason(client, job):
    client.submit(job("taken"))

    with pytest.raises(Rejected, match=r"Invalid: submit.roles\[0\].requests.memory"):
        client.submit(job("invalid", requests={"memory": "16GB"}))
    with pytest.raises(Rejected) as conflict:
        client.submit(job("taken", replicas=2))
    with pytest.raises(NotFound):
        client.job("taken")
    assert conflict.value.reason == "Conflict"


def test_it_works_where_an_event_loop_runs(desk, job):
    async def notebook_cell():
        with Client() as client:
            return client.wait(client.submit(job("notebook", command="exit 3")))

    assert asyncio.run(notebook_cell()).state == "failed"


def test_closing_ends_the_calls_of_other_threads(client, job):
    submitted = client.submit(job("abandoned"))

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.wait, submitted)
        client.job("abandoned", namespace=submitted.namespace)
        client.close()
        with pytest.raises(PhalanxError, match="closed"):
            waiting.result()


def test_a_forked_process_gets_an_error_and_leaves_the_client_open(client, job, monkeypatch):
    child = os.getpid() + 1
    with monkeypatch.context() as forked:
        forked.setattr(os, "getpid", lambda: child)
        with pytest.raises(PhalanxError, match="a Client in each process"):
            client.submit(job("forked"))
        client.close()

    assert client.submit(job("forked")).name == "forked"


@only_direct
def test_a_bad_config_and_missing_views_are_its_own_errors(desk, tmp_path, monkeypatch):
    with pytest.raises(PhalanxError, match="cannot be read"):
        Client(tmp_path / "absent.yaml")
    monkeypatch.setenv("PHALANX_POSTGRES__VIEW_SCHEMA", "absent")
    with pytest.raises(Unreachable, match="no views"):
        Client()


def test_every_change_reaches_an_array_or_one_of_its_tasks(client, job, desk):
    sweep = client.submit(
        job("sweep") | {"array": {"indexes": "0-999"}, "hold": True, "labels": {"of": "a-sweep"}}
    )
    last = client.tasks(sweep)[-1]

    cancelled = client.cancel(last)
    client.update(sweep, max_running=1, time_limit_seconds=600)
    raised = client.reprioritize(client.retry(cancelled), 5)
    client.release(sweep)

    assert (last.job_id, cancelled.state, raised.state) == (None, "cancelled", "pending")
    desk.job("sweep", array_index=999, priority=5)
    assert [each.array["max_running"] for each in client.jobs(labels=sweep.labels)] == [1]
    assert client.cancel_all(namespace=sweep.namespace, labels=sweep.labels).startswith("cancelled 1000 jobs")
    assert client.wait(sweep).array["cancelled"] == 1000


def test_a_window_is_added_and_removed(client):
    start = datetime.now(UTC) + timedelta(days=1)

    assert "takes 2 nodes" in client.add_window(
        "all", node_selector={}, start=start, end=start + timedelta(1)
    )
    client.remove_window("all")
    with pytest.raises(NotFound):
        client.remove_window("all")
