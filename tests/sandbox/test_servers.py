"""The shared sandbox's servers, and crashing them one at a time."""

import asyncio
import secrets
import subprocess

import pytest
import yaml
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from phalanx.bundled import bundled
from phalanx.config.loading import load_settings


def tool(sandbox, name, *arguments):
    return subprocess.run([sandbox.bin / name, *arguments], capture_output=True, text=True, check=False)


async def test_kafka_keeps_a_message_through_a_crash(sandbox):
    topic = f"crash-{secrets.token_hex(4)}"
    admin = AIOKafkaAdminClient(bootstrap_servers=sandbox.kafka)
    await admin.start()
    await admin.create_topics([NewTopic(topic, 1, 1)])
    await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=sandbox.kafka, enable_idempotence=True) as producer:
        await producer.send_and_wait(topic, b"kept")
    sandbox.kill_server("kafka")
    assert sandbox.pid("kafka") is None
    sandbox.start_server("kafka")
    options = {"bootstrap_servers": sandbox.kafka, "group_id": topic, "auto_offset_reset": "earliest"}
    async with asyncio.timeout(60), AIOKafkaConsumer(topic, **options) as consumer:
        assert (await consumer.getone()).value == b"kept"


def test_postgres_keeps_a_commit_through_a_crash(sandbox):
    table = f"crash_{secrets.token_hex(4)}"
    tool(sandbox, "psql", sandbox.postgres, "-c", f"create table {table} as select 'kept'").check_returncode()
    sandbox.kill_server("postgres")
    assert tool(sandbox, "psql", sandbox.postgres, "-c", "select 1").returncode != 0
    sandbox.start_server("postgres")
    queries = (f"table {table}", "show fsync", "show synchronous_commit", f"drop table {table}")
    answer = tool(sandbox, "psql", sandbox.postgres, "-qAt", *(f"--command={query}" for query in queries))
    assert answer.stdout.split() == ["kept", "on", "on"]


def test_the_postgres_superuser_needs_its_password(sandbox):
    without = f"postgresql://phalanx@127.0.0.1:{sandbox.port('postgres')}/postgres"
    assert "password" in tool(sandbox, "psql", without, "--no-password", "-c", "select 1").stderr


def test_redis_comes_back_on_its_port(sandbox):
    sandbox.stop_server("redis")
    assert tool(sandbox, "redis-cli", "-u", sandbox.redis, "ping").returncode != 0
    sandbox.start_server("redis")
    assert tool(sandbox, "redis-cli", "-u", sandbox.redis, "ping").stdout == "PONG\n"


@pytest.mark.parametrize(
    ("action", "allowed"),
    [("create pods", "yes"), ("watch nodes", "yes"), ("get secrets", "no"), ("delete nodes", "no")],
)
def test_the_services_are_not_cluster_admin(sandbox, action, allowed):
    kubeconfig = load_settings(sandbox.config, {}).kubernetes.kubeconfig
    answer = tool(sandbox, "kubectl", "--kubeconfig", kubeconfig, "auth", "can-i", *action.split())
    assert answer.stdout.strip() == allowed


def test_every_crd_is_installed_and_the_services_may_list_it(sandbox):
    files = (bundled("deploy") / "crds").glob("*.yaml")
    kinds = [each["metadata"]["name"] for file in files for each in yaml.safe_load_all(file.read_bytes())]
    kubeconfig = load_settings(sandbox.config, {}).kubernetes.kubeconfig
    answer = tool(sandbox, "kubectl", "--kubeconfig", kubeconfig, "get", ",".join(kinds), "--all-namespaces")
    assert answer.returncode == 0, answer.stderr
