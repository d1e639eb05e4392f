"""What partitions do in `make faults`, staged here without one."""

import asyncio
import contextlib
import socket
import struct

import asyncpg
import pytest

from phalanx.adapters.postgres import epochs
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.epochs import take_over
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.adapters.postgres.sessions import Session
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import Unavailable
from tests.adapters.stand_in import client_of
from tests.faults.evidence import read_topic
from tests.rig.servers import own_servers


async def test_a_request_that_was_given_up_does_not_arrive_later(tmp_path):
    """A full window holds the request back in the sender's kernel, as lost packets do."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        async with client_of(listener.getsockname()[1], tmp_path, request_timeout_seconds=0.5) as client:
            with pytest.raises(Unavailable):
                await client.request("POST", "/api/v1/pods", {"padding": "x" * 10_000, "end": "whole"})

        received = b""
        with listener.accept()[0] as line, contextlib.suppress(ConnectionResetError):
            while chunk := await asyncio.to_thread(line.recv, 1 << 16):
                received += chunk

    assert received.startswith(b"POST")
    assert b"whole" not in received


async def test_a_farewell_while_sqlalchemy_gets_to_know_the_server_is_an_outage(sandbox, monkeypatch):
    """The server's last words have arrived, and the end of its connection has not."""
    prepare, words = Session.prepare, b"SFATAL\0C57P01\0Mterminating connection\0\0"

    async def be_dismissed(session, query, **options):
        if query == "show transaction isolation level":
            monkeypatch.undo()
            session._protocol.data_received(b"E" + struct.pack(">i", 4 + len(words)) + words)
        return await prepare(session, query, **options)

    monkeypatch.setattr(Session, "prepare", be_dismissed)
    database = Database(PostgresSettings(sandbox.postgres))
    try:
        with pytest.raises(Unavailable):
            await database.rows("SELECT 1")
        assert await database.rows("SELECT 1") == [(1,)]
    finally:
        await database.close()


async def test_a_connection_that_is_lost_during_a_takeover_is_an_outage(phalanx, monkeypatch):
    async def end_the_taker(database, backend):
        await phalanx.sql("SELECT pg_terminate_backend($1)", backend)

    await phalanx.start("intake")
    database = Database(phalanx.settings.postgres)
    try:
        epoch = await take_over(database, "pool/a")
        monkeypatch.setattr(epochs, "_end_blockers", end_the_taker)
        async with database.transaction() as in_the_way:
            await epochs.require_epoch(in_the_way, epoch)
            with pytest.RaisesGroup(Unavailable):
                await take_over(database, "pool/a")
    finally:
        await database.close()


async def test_no_event_is_published_that_the_synchronous_standby_lacks(phalanx):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%{}%'"
    event = (
        f"INSERT INTO {phalanx.prefix}_store.outbox (shard, topic, key, value) VALUES (0, 'events', '', '')"
    )
    with own_servers() as servers:
        primary = await servers.postgres()
        phalanx.configure(postgres={"url": primary.url})
        await upgrade(phalanx.settings.postgres)
        await phalanx.start("intake")
        await primary.set("synchronous_standby_names", "away")

        writer = await asyncpg.connect(primary.url)
        committing = asyncio.create_task(writer.execute(event))
        await phalanx.until(lambda: primary.sql(waiting.format("INSERT INTO%outbox")))
        await primary.sql(f"SELECT pg_cancel_backend({writer.get_server_pid()})")
        await committing
        await writer.close()

        async def relayed_or_held_back():
            return await primary.sql(waiting.format("KEY SHARE")) or await read_topic(phalanx, "events")

        await phalanx.until(relayed_or_held_back)
        assert await read_topic(phalanx, "events") == []
        await primary.set("synchronous_standby_names", "")
        await phalanx.until(lambda: read_topic(phalanx, "events"))
        await phalanx.stop()
