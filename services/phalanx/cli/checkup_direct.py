"""The checks of `phalanx doctor` for a user who has no login, and so talks to the servers."""

from phalanx.adapters.commanding import jobs_topic
from phalanx.adapters.kafka.probing import visible_topics
from phalanx.adapters.kubernetes.client import Refused, connect
from phalanx.adapters.kubernetes.logs import may_read_logs
from phalanx.cli.findings import FAILED, OK, WARNING, Finding
from phalanx.config.settings import KubernetesSettings, Settings
from phalanx.model.errors import InvalidInput, Unavailable


async def check_kafka(settings: Settings, own_topic: str | None) -> Finding:
    servers, topic = settings.kafka.bootstrap_servers, jobs_topic(settings, own_topic)
    try:
        if topic in await visible_topics(settings.kafka):
            return Finding("kafka", OK, f"{servers} has the topic {topic}")
    except Unavailable as error:
        return Finding("kafka", FAILED, f"at {servers}, cannot reach {error}")
    return Finding("kafka", FAILED, f"{servers} has no topic {topic} that this login may see")


async def check_kubernetes(access: KubernetesSettings, namespace: str) -> Finding:
    try:
        async with connect(access) as kubernetes:
            if not await may_read_logs(kubernetes, namespace):
                return Finding("kubernetes", WARNING, f"you may not read the logs of pods in {namespace}")
            try:
                await kubernetes.request("GET", f"/api/v1/namespaces/{namespace}")
            except Refused as refusal:
                if refusal.status == 404:
                    return Finding("kubernetes", FAILED, f"there is no namespace {namespace}")
    except (InvalidInput, Refused, Unavailable) as error:
        return Finding("kubernetes", WARNING, f"`phalanx logs` will not work: {error}")
    return Finding("kubernetes", OK, f"you may read the logs of pods in {namespace}")
