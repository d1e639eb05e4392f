"""Connections follow the primary."""

import asyncio
import contextlib
import socket

import pytest

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.views_connection import reading
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import Unavailable

PORT = "SELECT inet_server_port() AS port"
WRITE = "INSERT INTO notes VALUES (1) RETURNING inet_server_port()"


def settings_for(*hosts, query=""):
    url = f"postgresql://phalanx@{','.join(host.address for host in hosts)}/postgres?{query}"
    return PostgresSettings(url=url, table_schema="public")


@contextlib.asynccontextmanager
async def opened(settings):
    """With several idle connections, as a service has."""
    database = Database(settings)
    try:
        await asyncio.gather(*(database.rows("SELECT pg_sleep(0.05)") for _ in range(3)))
        yield database
    finally:
        await database.close()


@pytest.fixture
async def pair(servers):
    primary = await servers.postgres()
    await primary.sql("CREATE TABLE notes (number int)")
    return primary, await servers.postgres(standby_of=primary)


async def test_each_target_finds_its_server_and_a_demotion_costs_one_call(pair):
    primary, standby = pair
    for target, hosts, wanted in [
        ("", (standby, primary), primary),
        ("", (standby,), standby),
        ("any", (standby, primary), standby),
        ("read-write", (standby, primary), primary),
        ("read-only", (primary, standby), standby),
        ("prefer-standby", (primary, standby), standby),
        ("prefer-standby", (primary,), primary),
    ]:
        async with reading(settings_for(*hosts, query=f"target_session_attrs={target}")) as reader:
            assert await reader.rows(PORT) == [{"port": wanted.port}], target

    async with opened(settings_for(standby, primary, query="target_session_attrs=any")) as database:
        assert await database.rows(WRITE) == [(primary.port,)]
        await primary.set("default_transaction_read_only", "on")
        with pytest.raises(Unavailable, match=f"{primary.port}: it has become read-only"):
            await database.rows(WRITE)
        with pytest.raises(
            Unavailable, match=f"{standby.port}: it is a standby.*{primary.port}: it is read-only"
        ):
            await database.rows(WRITE)

        await standby.promote()

        assert await database.rows(WRITE) == [(standby.port,)]


async def test_a_reader_leaves_a_demoted_server_that_still_answers(pair, monkeypatch):
    monkeypatch.setattr("phalanx.adapters.postgres.views_connection._RENEW_SECONDS", 0)
    primary, standby = pair
    async with reading(settings_for(primary, standby)) as reader:
        await primary.set("default_transaction_read_only", "on")
        assert await reader.rows(PORT) == [{"port": primary.port}]

        await standby.promote()

        assert await reader.rows(PORT) == [{"port": standby.port}]


async def test_a_slow_server_is_waited_for_and_a_silent_one_is_left(pair):
    primary, standby = pair
    settings = settings_for(primary, standby, query="connect_timeout=2")
    async with opened(settings) as database, reading(settings) as reader:
        await asyncio.gather(database.rows("SELECT pg_sleep(4)"), reader.rows("SELECT pg_sleep(4)"))

        primary.freeze()
        await standby.promote()
        async with asyncio.timeout(25):
            outages = await asyncio.gather(database.rows(WRITE), reader.rows(PORT), return_exceptions=True)

        assert list(map(str, outages)) == [f"postgres: {primary.address}: no answer in time"] * 2
        assert await database.rows(WRITE) == [(standby.port,)]
        assert await reader.rows(PORT) == [{"port": standby.port}]


async def test_libpq_s_parameters_reach_the_socket_and_the_server(sandbox):
    query = "keepalives=1&keepalives_idle=42&tcp_user_timeout=4321&channel_binding=prefer&connect_timeout=9"
    query += "&gssencmode=disable&application_name=ours&options=-c%20work_mem%3D7MB"
    async with (
        opened(PostgresSettings(url=f"{sandbox.postgres}?{query}")) as database,
        database.transaction() as transaction,
    ):
        driver = (await transaction.connection.get_raw_connection()).driver_connection
        line = driver._transport.get_extra_info("socket")

        assert line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) == 1
        assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 42
        assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 4321
        assert await transaction.value("SHOW work_mem") == "7MB"
        assert await transaction.value("SHOW application_name") == "ours"
