"""`phalanx logs` through the real API server. Only the kubelet's log endpoint is a stand-in."""

import asyncio
import io
import ssl
import sys
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from phalanx.cli.logs import _choose_pod, _copy
from tests.rig.desk import command
from tests.rig.installation import role


@pytest.fixture
def kubelet(desk, sandbox):
    """Answers with the path and query that the API server asked for."""

    async def logs(request):
        return web.Response(text=f"{request.match_info['rest']} {request.query_string}\n")

    async def point_nodes(status):
        for node in ("n1", "n2"):
            await desk.installation.cluster.patch(f"/api/v1/nodes/{node}/status", {"status": status})

    application = web.Application()
    application.add_routes([web.get("/containerLogs/{rest:.*}", logs)])
    runner, tls = web.AppRunner(application), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sandbox.folder.keys / "server.crt", sandbox.folder.keys / "server.key")
    desk.run(runner.setup())
    desk.run(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    endpoint = {"kubeletEndpoint": {"Port": runner.addresses[0][1]}}
    desk.run(
        point_nodes(
            {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": endpoint}
        )
    )
    yield
    desk.run(point_nodes({"addresses": None}))
    desk.run(runner.cleanup())


def test_logs_come_from_the_pod_that_was_asked_for_or_that_failed(desk, sandbox, kubelet):
    access = ("--kubeconfig", sandbox.kubeconfig)
    desk.submit("chatty", role("a"), role("b", 2), until={"running": 3})
    ignored = role("a", command="exit 1", onFailure="ignore")
    desk.submit("crashed", ignored, role("z", command="sleep 1; exit 1"), until={"state": "failed"})
    (pod,) = desk.rows("pods", 1, job="chatty", role="b", index=1)

    chosen = command("logs", "chatty", "--role", "b", "--index", 1, "--tail", 5, "-f", *access)

    assert chosen.out == f"{desk.namespace}/{pod['name']}/main follow=true&tailLines=5\n"
    assert "/chatty-a-0-" in command("logs", "chatty", *access).out
    assert "/crashed-z-0-" in command("logs", "crashed", *access).out
    assert command("logs", "chatty", "-c", "none", *access).code == 1


def test_it_says_why_there_are_no_logs(desk, sandbox):
    desk.submit("simulated", until={"state": "running"})
    desk.submit("unplaced", role(gpus=9))

    simulated, unplaced = (
        command("logs", name, "--kubeconfig", sandbox.kubeconfig) for name in ("simulated", "unplaced")
    )

    assert (simulated.code, "nodes are simulated and run no containers" in simulated.err) == (1, True)
    assert (unplaced.code, "its state is pending" in unplaced.err) == (1, True)


async def test_following_waits_for_a_pod_that_joins_a_running_job():
    job = {"job_id": 1, "namespace": "n", "name": "j", "run_id": "", "attempt": 1, "state": "running"}
    job |= {"array": None, "array_index": None}
    views = AsyncMock()
    views.jobs_by_id.return_value = [job]
    views.pods.side_effect = [[{"state": state, "finished_at": None}] for state in ("starting", "running")]

    assert (await _choose_pod(views, job, "worker", 7, wait=True))["state"] == "running"


@pytest.mark.parametrize(
    ("log_archive", "attempt", "chosen"),
    [("archived", None, 2), ("", None, 1), ("archived", 1, 1), ("", 2, 2)],
)
async def test_an_evicted_pod_is_chosen_if_it_is_archived_or_asked_for(log_archive, attempt, chosen):
    job = {"job_id": 1, "attempt": 3, "state": "pending", "message": "", "array": None, "array_index": None}
    ended = {"name": "pod", "started_at": 1, "finished_at": 2, "log_archive": log_archive}
    views = AsyncMock()
    views.pods.return_value = [
        ended | {"attempt": 2, "state": "cancelled", "reason": "Evicted"},
        ended | {"attempt": 1, "state": "failed"},
    ]

    assert (await _choose_pod(views, job, None, None, attempt is not None, attempt))["attempt"] == chosen


def test_a_terminal_gets_no_escape_from_a_log(monkeypatch):
    async def chunks():
        yield b"\x1b[31mred\x1b[0m \xc3"
        yield b"\xa9\r\n\x1b]0;title\x07\xc2\x9b2J"

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    asyncio.run(_copy(chunks()))

    assert terminal.getvalue() == "red é\r\n\\x1b]0;title\\x07\\x9b2J"
