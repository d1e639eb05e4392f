"""TLS and passwords toward Kafka, Postgres and Redis, on real servers that demand them."""

import asyncio
import contextlib
import json
import os
import socket
import ssl
import subprocess

import asyncpg
import pytest
from aiokafka import AIOKafkaProducer
from cryptography.hazmat.primitives import serialization

from phalanx.sandbox import downloads
from tests.rig.installation import role
from tests.rig.waiting import until

PASSWORD = "correct-horse-battery"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def server(command, folder, name):
    with (folder / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def keys(sandbox):
    """The sandbox's own certificate is for 127.0.0.1, so it serves these servers too."""
    return sandbox.folder.keys


@pytest.fixture
def kafka_port(keys, tmp_path):
    port, controller = free_port(), free_port()
    key = serialization.load_pem_private_key((keys / "server.key").read_bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "keystore.pem").write_bytes(pkcs8 + (keys / "server.crt").read_bytes())
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required "
    login += f'username="phalanx" password="{PASSWORD}";'
    (tmp_path / "kafka.properties").write_text(f"""
        process.roles=broker,controller
        node.id=1
        controller.quorum.voters=1@127.0.0.1:{controller}
        listeners=SASL_SSL://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=SASL_SSL
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
        sasl.enabled.mechanisms=SCRAM-SHA-256
        sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256
        listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={login}
        ssl.keystore.type=PEM
        ssl.keystore.location=keystore.pem
        ssl.truststore.type=PEM
        ssl.truststore.location={keys / "ca.crt"}
        log.dirs=kafka
        offsets.topic.replication.factor=1
        offsets.topic.num.partitions=1
        group.initial.rebalance.delay.ms=0
    """)
    java = [downloads.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", downloads.kafka_jars() / "*"]
    storage = ["kafka.tools.StorageTool", "format", "-t", "cGhhbGFueC1zZWN1cmUtMQ", "-c", "kafka.properties"]
    user = ["--add-scram", f"SCRAM-SHA-256=[name=phalanx,password={PASSWORD}]"]
    subprocess.run([*java, *storage, *user], cwd=tmp_path, check=True, capture_output=True)
    with server([*java, "kafka.Kafka", "kafka.properties"], tmp_path, "kafka"):
        yield port


@pytest.fixture
def redis_port(keys, tmp_path):
    port = free_port()
    flags = {
        "bind": "127.0.0.1",
        "port": 0,
        "tls-port": port,
        "tls-cert-file": keys / "server.crt",
        "tls-key-file": keys / "server.key",
        "tls-auth-clients": "no",
        "requirepass": PASSWORD,
    }
    arguments = [word for name, value in flags.items() for word in (f"--{name}", str(value))]
    with server([downloads.program("redis-server"), *arguments], tmp_path, "redis"):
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
    phalanx, keys, kafka_port, redis_port, postgres_url
):
    authority = str(keys / "ca.crt")
    redis_url = f"rediss://:{PASSWORD}@127.0.0.1:{redis_port}/0?ssl_ca_certs={authority}"
    login = {"saslMechanism": "SCRAM-SHA-256", "saslUsername": "phalanx", "saslPassword": PASSWORD}
    kafka = {
        "bootstrapServers": f"127.0.0.1:{kafka_port}",
        "securityProtocol": "SASL_SSL",
        "caFile": authority,
    }
    phalanx.configure(
        kafka=kafka | login, redis={"url": redis_url}, postgres={"url": postgres_url}, logLevel="debug"
    )
    await phalanx.cluster.add_node("n", cpu=2)
    await until(lambda: listens(kafka_port) and listens(redis_port))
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
