"""TLS, passwords and tokens toward Kafka, Postgres and Redis, on real servers that demand them."""

import asyncio
import contextlib
import json
import os
import ssl

import asyncpg
import pytest
from aiokafka import AIOKafkaProducer

from phalanx.adapters.kafka.probing import visible_topics
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.views_connection import reading
from phalanx.adapters.redis.connection import open_redis
from phalanx.config.loading import parse_settings
from phalanx.config.settings import PostgresSettings, RedisSettings
from phalanx.model.errors import InvalidInput, Unavailable
from tests.rig.broker import PASSWORD, secure_broker
from tests.rig.installation import role
from tests.rig.object_store import free_port
from tests.rig.servers import ACL, own_servers
from tests.rig.waiting import until

SCRAM = {"saslMechanism": "SCRAM-SHA-256", "saslUsername": "phalanx", "saslPassword": PASSWORD}


@pytest.fixture(scope="module")
def keys(sandbox):
    """The sandbox's own certificate is for 127.0.0.1, so it serves these servers too."""
    return sandbox.folder.keys


@pytest.fixture(scope="module")
def broker(keys, tmp_path_factory):
    with secure_broker(keys, tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture
async def redis_port(keys):
    port = free_port()
    tls = [
        f"tls-cert-file {keys / 'server.crt'}",
        f"tls-key-file {keys / 'server.key'}",
        "tls-auth-clients no",
    ]
    with own_servers() as servers:
        await servers.redis(
            f"tls-port {port}",
            *tls,
            "user default off",
            f"user phalanx {ACL.replace('PASSWORD', PASSWORD)} +select",
        )
        yield port


@pytest.fixture
async def postgres_url(sandbox, keys):
    """The sandbox's Postgres, with TLS switched on for this test."""
    data = sandbox.folder.data / "postgres"
    for name in ("server.crt", "server.key"):
        (data / name).write_bytes((keys / name).read_bytes())
        (data / name).chmod(0o600)
        os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
    connection = await asyncpg.connect(sandbox.postgres)
    await connection.execute("ALTER SYSTEM SET ssl = on")
    await connection.execute("SELECT pg_reload_conf()")
    yield f"{sandbox.postgres}?sslmode=verify-full&sslrootcert={keys / 'ca.crt'}"
    await connection.execute("ALTER SYSTEM RESET ssl")
    await connection.execute("SELECT pg_reload_conf()")
    await connection.close()


async def test_a_job_runs_over_tls_and_a_wrong_password_is_named_but_not_shown(
    phalanx, keys, broker, redis_port, postgres_url
):
    authority = str(keys / "ca.crt")
    redis_url = f"rediss://phalanx:{PASSWORD}@127.0.0.1:{redis_port}/1?ssl_ca_certs={authority}"
    kafka = broker.section
    phalanx.configure(
        kafka=kafka | SCRAM, redis={"url": redis_url}, postgres={"url": postgres_url}, logLevel="debug"
    )
    await phalanx.cluster.add_node("n", cpu=2)
    await broker.server.listening()
    await phalanx.start()

    async with AIOKafkaProducer(
        bootstrap_servers=kafka["bootstrapServers"],
        security_protocol="SASL_SSL",
        ssl_context=ssl.create_default_context(cafile=authority),
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="phalanx",
        sasl_plain_password=PASSWORD,
    ) as producer:
        submit = {"name": "job", "namespace": phalanx.namespace, "roles": [role(command="sleep 0")]}
        await producer.send_and_wait(f"{phalanx.prefix}.jobs", json.dumps({"submit": submit}).encode())
    await phalanx.job("job", state="succeeded")
    sessions = await phalanx.sql(
        "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'phalanx'"
    )
    assert {session["ssl"] for session in sessions} == {True}
    await phalanx.stop()

    address = phalanx.sandbox.postgres.rpartition("@")[2]
    wrong = {
        "kafka": {"PHALANX_KAFKA__SASL_PASSWORD": "wrong-secret"},
        "redis": {"PHALANX_REDIS__URL": redis_url.replace(PASSWORD, "wrong-secret")},
        "postgres": {"PHALANX_POSTGRES__URL": f"postgresql://phalanx:wrong-secret@{address}"},
    }
    logs = {
        name: phalanx.spawn("scheduler", env=os.environ | variables).log for name, variables in wrong.items()
    }
    await asyncio.gather(
        *(until(lambda name=name: f'"cause": "{name}: ' in logs[name].read_text()) for name in wrong)
    )
    for log in logs.values():
        assert "wrong-secret" not in log.read_text()
        assert PASSWORD not in log.read_text()


async def topics_with(kafka):
    return await visible_topics(parse_settings({"kafka": kafka}).kafka)


async def test_kafka_takes_tokens_and_each_refusal_has_its_own_words(broker, tmp_path):
    await broker.server.listening()
    file = tmp_path / "token"
    from_file = broker.section | {"saslMechanism": "OAUTHBEARER", "oauth": {"tokenFile": str(file)}}
    with pytest.raises(Unavailable, match="no token: cannot read"):
        await topics_with(from_file)
    file.write_text(broker.token(audience="another"))
    with pytest.raises(Unavailable, match="it refuses the token"):
        await topics_with(from_file)
    file.write_text(broker.token() + "\n")
    topics = await topics_with(from_file)

    async with broker.provider() as from_provider:
        assert await topics_with(from_provider) == await topics_with(from_provider) == topics
        assert broker.tokens_given == 1
        with pytest.raises(Unavailable, match="answers 401: invalid_client"):
            await topics_with(from_provider | {"saslPassword": "wrong"})
    with pytest.raises(Unavailable, match="invalid credentials"):
        await topics_with(broker.section | SCRAM | {"saslPassword": "wrong"})


async def test_a_certificate_that_fails_its_check_is_called_so(broker, redis_port, postgres_url, keys):
    await broker.server.listening()
    unknown = "its certificate failed the check: unable to get local issuer"
    with pytest.raises(Unavailable, match=unknown):
        await topics_with(broker.section | SCRAM | {"caFile": None})
    async with open_redis(RedisSettings(url=f"rediss://127.0.0.1:{redis_port}")) as redis:
        with pytest.raises(Unavailable, match=unknown):
            await redis.ping("key")
    settings = PostgresSettings(url=postgres_url.replace(str(keys / "ca.crt"), "system"))
    async with reading(settings) as reader, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((database := Database(settings)).close)
        for client in (reader, database):
            with pytest.raises(Unavailable, match=unknown):
                await client.rows("SELECT 1")


async def test_a_parameter_that_postgres_does_not_know_is_named(sandbox):
    async with reading(PostgresSettings(url=f"{sandbox.postgres}?colour=red")) as reader:
        with pytest.raises(InvalidInput, match=r'postgres.url: .* "colour"'):
            await reader.rows("SELECT 1")
