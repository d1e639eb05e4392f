"""What one person's requests may cost the others, and themselves."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

from phalanx.access.identities import Identity
from phalanx.access.rights import Rights
from phalanx.access.tokens import Tokens
from phalanx.client import AsyncClient
from phalanx.config.settings import KubernetesSettings, Logins
from tests.api.test_commands import serving
from tests.rig.installation import role
from tests.rig.kubelet_logs import kubelet_logs
from tests.rig.people import called, grant, opened, person
from tests.rig.waiting import until
from tests.web.visiting import beside

ON_N2 = {"kubernetes.io/hostname": "n2"}


def log_of(lab, name):
    job = lab.submit(name, role(nodeSelector=ON_N2), until={"state": "running"})
    (pod,) = lab.rows("pods", job=name)
    return f"{lab.api}/v1/jobs/{job['job_id']}/logs?pod={pod['name']}&follow=true"


def test_followed_logs_leave_connections_for_the_others_logins(lab):
    newcomer = lab.run(person(lab.installation.cluster, lab.namespace, "user"))
    with beside(lab, kubelet_logs(lab.installation, "n2")), ExitStack() as streams:
        address = log_of(lab, "popular")
        statuses = {
            streams.enter_context(opened(address, lab.owner.token)).status
            for _ in range(KubernetesSettings().concurrency + 40)
        }

        assert (statuses, lab.get(newcomer, "/v1/jobs")[0]) == ({200}, 200)
    lab.clear()


def test_a_followed_log_outlasts_its_token_but_not_the_right(lab, provider):
    cluster = lab.installation.cluster
    lab.run(grant(cluster, "viewer", lab.namespace, "stays@lab.test"))
    binding = lab.run(grant(cluster, "viewer", lab.namespace, "leaves@lab.test"))
    with beside(lab, kubelet_logs(lab.installation, "n2")) as kubelet:
        address = log_of(lab, "lasting")
        brief, other = provider.token("stays", exp=time.time()), provider.token("leaves")
        with opened(address, brief) as staying, opened(address, other) as leaving:
            lab.run(cluster.delete(binding))
            lab.until(
                lambda: [called(f"{lab.api}/v1/jobs", each)[0] for each in (brief, other)] == [401, 403]
            )
            lab.run(_set(kubelet.exits))

            assert staying.read() == b"first words\nlast words\n"
            assert b"last words" not in leaving.fp.read()
    lab.clear()


async def _set(event):
    event.set()


async def test_a_client_waits_for_more_jobs_than_it_may_open_streams(phalanx, monkeypatch):
    monkeypatch.setenv("PHALANX_URL", await serving(phalanx, logins={"openRequests": 4}))
    monkeypatch.setenv("PHALANX_TOKEN", (await person(phalanx.cluster, phalanx.namespace, "user")).token)
    monkeypatch.delenv("PHALANX_CONFIG", raising=False)
    job = {"namespace": phalanx.namespace, "roles": [role()]}

    async with AsyncClient() as client, asyncio.timeout(40):
        jobs = [await client.submit(job | {"name": f"trial-{number}"}) for number in range(8)]
        streams = [client.events(each) for each in jobs]
        firsts = [await anext(stream) for stream in streams]
        await client.cancel(jobs[-1])
        rest = [event async for event in streams[-1]]
        for stream in streams:
            await stream.aclose()

    assert ({event.seq for event in firsts}, rest[-1].state) == ({1}, "cancelled")
    assert [event.seq for event in rest] == list(range(2, len(rest) + 2))


def test_large_commands_take_turns_and_delay_no_small_one(lab):
    def job(name, size):
        return {"submit": lab.named(name, roles=[role(command="x" * size)], hold=True)}

    def begun(body):
        head = f"POST /v1/commands HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {lab.owner.token}\r\n"
        connection = socket.create_connection(("127.0.0.1", urlsplit(lab.api).port), 30)
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body[:-1]}".encode())
        return connection

    assert lab.post(lab.owner, job("small-first", 1))[0] == 200
    with ExitStack() as stack:
        uploads = [stack.enter_context(begun(json.dumps(job(f"large-{n}", 50_000)))) for n in range(10)]
        uploads[-1].sendall(b"}")
        others = (
            lab.post(lab.owner, job("small", 1))[0],
            lab.post(lab.colleague, job("theirs-large", 50_000))[0],
        )
        early = lab.run(lab.installation.sql("SELECT FROM jobs WHERE name = 'large-9'"))
        for upload in uploads[:-1]:
            upload.sendall(b"}")

        assert (others, early) == ((200, 200), [])
        assert {upload.recv(12) for upload in uploads} == {b"HTTP/1.1 200"}


def test_a_batch_asks_once_for_a_right_that_is_denied(lab):
    async def reviews():
        async with lab.installation.cluster.client.open("GET", "/metrics") as response:
            lines = (await response.text()).splitlines()
        ours = [
            each for each in lines if each.startswith("apiserver_request_total") and "subjectaccess" in each
        ]
        return sum(float(each.split()[-1]) for each in ours)

    before, cancels = lab.run(reviews()), [{"cancel": lab.named(f"job-{n}")} for n in range(1000)]

    _, answers = called(f"{lab.api}/v1/batches", lab.stranger.token, {"commands": cancels})

    assert [(each["reason"], each["name"]) for each in answers["items"]] == [
        ("Forbidden", f"job-{n}") for n in range(1000)
    ]
    assert lab.run(reviews()) - before < 500


class SlowToRefuse:
    """An API server that takes for ever over all that is not about `good`."""

    def __init__(self):
        self.waiting = 0

    async def request(self, _method, _path, body):
        if "good" not in (body["spec"].get("token"), body["spec"].get("user")):
            self.waiting += 1
            await asyncio.Event().wait()
        return {"status": {"authenticated": True, "allowed": True, "user": {"username": "good"}}}


async def test_a_flood_of_bad_tokens_or_of_questions_keeps_nobody_out_who_was_in():
    server = SlowToRefuse()
    tokens, rights = Tokens(Logins(cache_seconds=0), server, None), Rights(server, 0)
    await tokens.identify("good")
    flood = [asyncio.create_task(tokens.identify(f"bad-{n}")) for n in range(100)]
    flood += [asyncio.create_task(rights.has(Identity("greedy", ()), "get", f"n{n}")) for n in range(100)]
    await until(lambda: server.waiting >= 16)

    async with asyncio.timeout(10):
        assert await rights.has(await tokens.identify("good"), "get", "a")

    assert server.waiting == 16
    for task in flood:
        task.cancel()
