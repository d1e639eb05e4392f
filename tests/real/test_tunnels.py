"""Who gets into a pod through the API, and for how long."""

import asyncio
import contextlib
import hashlib
import os
import time

import pytest
import pytest_asyncio
from msgspec import structs

from phalanx.adapters.http.requests import requesting
from phalanx.adapters.http.tunnels import CHUNK_BYTES, Entrance
from phalanx.adapters.kubernetes.client import STRATEGIC_PATCH
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.config.logins import Login
from phalanx.model.errors import Declined, Denied, NotLoggedIn
from tests.rig.native import Workloads, template
from tests.rig.people import grant, person
from tests.rig.provider import Provider
from tests.rig.real import open_api, script

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pod(site, provider):
    """It echoes on port 7."""
    await site.submit("box", script("exec nc -ll -p 7 -e cat"))
    await open_api(site, oidc=provider.settings, cacheSeconds=0.5, openRequests=3)
    site.lead = await person(site.cluster, site.namespace, "lead")
    return (await site.rows("pods", 1, job="box", state="running"))[0]


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr("phalanx.api.relaying._RENEW_SECONDS", 0.1)
    monkeypatch.setattr("phalanx.adapters.http.tunnels.PING_SECONDS", 0.1)


class Talk:
    def __init__(self, site, requests, tunnel):
        self.requests, self.typed, self.heard, self._site = requests, asyncio.Queue(), bytearray(), site
        self.listens = asyncio.Event()
        self.listens.set()
        self.ending = asyncio.create_task(tunnel.talk(self._chunks(), self._hear, self._hear))

    async def _chunks(self):
        while chunk := await self.typed.get():
            yield chunk

    async def _hear(self, data):
        await self.listens.wait()
        self.heard += data

    async def echoes(self):
        self.typed.put_nowait(word := os.urandom(8))
        await self._site.until(lambda: self.heard.endswith(word) or self.ending.done())
        return self.heard.endswith(word)


@contextlib.asynccontextmanager
async def talking(site, token, pod, way="exec", **query):
    async with (
        requesting(Login(site.api, None, token), 30) as requests,
        Entrance(requests, pod).open(way, **query or {"command": ["cat"]}) as tunnel,
    ):
        talk = Talk(site, requests, tunnel)
        try:
            yield talk
        finally:
            talk.ending.cancel()


async def refusal(site, token, pod, **query):
    with pytest.raises((Denied, Declined)) as raised:
        async with talking(site, token, pod, command=["true"], **query):
            pass
    return str(raised.value)


async def test_only_a_vetted_container_of_the_named_job_is_entered(site, pod):
    await Workloads(site).create("v1", "Pod", "native", spec=template(cpu="10m", run="sleep 1000")["spec"])
    debugging = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "busybox"}]}}
    path = f"{pods_path(site.namespace, pod['name'])}/ephemeralcontainers"
    await site.cluster.client.request("PATCH", path, debugging, content_type=STRATEGIC_PATCH)
    colleague, lead = (await person(site.cluster, site.namespace, "user")).token, site.lead.token
    (native,) = await site.rows("pods", 1, job="native", state="running")

    assert "only for those who may change the job" in await refusal(site, colleague, pod)
    assert "enter them with kubectl" in await refusal(site, lead, native)
    assert "has no running pod" in await refusal(site, lead, pod | {"name": "native"})
    assert "has no container" in await refusal(site, lead, pod, container="debug")


async def test_an_entry_is_audited_without_its_words_and_ends_with_the_right(site, pod):
    guest = await person(site.cluster, site.namespace, "viewer")
    binding = await grant(site.cluster, "lead", site.namespace, guest.user)

    async with talking(site, guest.token, pod, command=["sh", "-c", "cat # a secret"]) as talk:
        assert await talk.echoes()
        (entry,) = await site.rows("audit", 1, caller=guest.user, action="exec", name="box")
        await site.cluster.delete(binding)

        with pytest.raises(Denied, match="may change the job"):
            await talk.ending
    assert (pod["name"] in str(entry), "secret" in str(entry)) == (True, False)


async def test_a_tunnel_ends_with_its_token_unless_it_gets_a_fresh_one(site, pod, provider):
    await grant(site.cluster, "lead", site.namespace, "ada@lab.test")
    brief = provider.token("ada", exp=time.time())  # The API allows five seconds for wrong clocks.

    def switch(talk, token):
        talk.requests.credentials.login = structs.replace(talk.requests.credentials.login, token=token)

    async with talking(site, brief, pod) as renewed, talking(site, brief, pod) as stale:
        switch(renewed, provider.token("ada"))

        with pytest.raises(NotLoggedIn, match="expired"):
            await stale.ending
        assert await renewed.echoes()
        switch(renewed, site.lead.token)
        with pytest.raises(NotLoggedIn, match="another person's"):
            await renewed.ending


async def test_tunnels_count_as_open_requests(site, pod, monkeypatch):
    monkeypatch.setattr("phalanx.adapters.http.requests._PATIENCE_SECONDS", 0)
    token = (await person(site.cluster, site.namespace, "lead")).token

    async with contextlib.AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(talking(site, token, pod))

        with pytest.raises(Exception, match="openRequests is 3"):
            await stack.enter_async_context(talking(site, token, pod))


@pytest.mark.parametrize("way", [{"command": ["cat"]}, {"way": "port-forward", "port": 7}], ids=str)
async def test_a_reader_that_pauses_holds_the_writer_back_and_loses_nothing(site, pod, way):
    sent, counts = hashlib.sha256(), []

    async with talking(site, site.lead.token, pod, **way) as talk:
        talk.listens.clear()

        def is_held_back():
            counts.append(talk.typed.qsize())
            for _ in range(100 - counts[-1]):
                talk.typed.put_nowait(chunk := os.urandom(CHUNK_BYTES))
                sent.update(chunk)
            assert sum(100 - count for count in counts) * CHUNK_BYTES < 200e6
            return counts[-10:] == [100] * 10

        await site.until(is_held_back)
        talk.typed.put_nowait(b"")
        talk.listens.set()

        assert await talk.ending == 0
    assert hashlib.sha256(talk.heard).digest() == sent.digest()


async def test_what_cannot_be_reached_in_the_pod_is_told(site, pod):
    async with (
        talking(site, site.lead.token, pod, "port-forward", port=9) as closed,
        talking(site, site.lead.token, pod, command=["nonesuch"]) as missing,
    ):
        with pytest.raises(Declined, match="connection refused"):
            await closed.ending
        with pytest.raises(Declined, match="executable file not found"):
            await missing.ending
