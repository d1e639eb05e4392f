"""`make chart`: the Dockerfile's image, installed by the Helm chart, runs a job on the real nodes."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from phalanx.sandbox.downloads import program
from phalanx.sandbox.ports import HOST
from phalanx.sandbox.real.layout import GATEWAY, GATEWAY_PORTS
from tests.rig.images import Builder
from tests.rig.people import person
from tests.rig.real import logs, script

ROOT = Path(__file__).parents[2]


def as_pods_reach(sandbox, server):
    url = getattr(sandbox, server)
    return url.replace(f"{HOST}:{sandbox.port(server)}", f"{GATEWAY}:{GATEWAY_PORTS[server]}")


@pytest.mark.timeout(1800)
async def test_the_charts_pods_run_a_job(phalanx, sandbox, tmp_path):
    builder = Builder(sandbox, tmp_path)
    builder.build("phalanx:test", ROOT)
    builder.publish("phalanx:test")
    home = await phalanx.cluster.add_namespace()
    urls = {f"{server}-url": as_pods_reach(sandbox, server) for server in ("postgres", "redis")}
    await phalanx.cluster.create(
        f"/api/v1/namespaces/{home}/secrets", {"metadata": {"name": "urls"}, "stringData": urls}
    )
    kafka = {
        "bootstrapServers": f"{GATEWAY}:{GATEWAY_PORTS['kafka-for-pods']}",
        "topicPrefix": phalanx.prefix,
        "partitions": 2,
    }
    values = {
        "image": {"repository": "phalanx", "tag": "test"},
        "jobNamespaces": [phalanx.namespace],
        "config": {
            "kafka": kafka,
            "api": {"enabled": True},
            "postgres": {"viewSchema": phalanx.prefix, "tableSchema": f"{phalanx.prefix}_store"},
        },
        "secrets": {"postgresUrl": {"name": "urls"}, "redisUrl": {"name": "urls"}},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    environment = os.environ | {"KUBECONFIG": str(sandbox.kubeconfig), "HOME": str(tmp_path)}

    async def helm(*arguments):
        command = [program("helm"), *arguments, "--namespace", home, "--wait", "--timeout=300s"]
        await asyncio.to_thread(subprocess.run, command, env=environment, check=True)

    placing = [
        sandbox.bin / "kube-scheduler",
        f"--kubeconfig={sandbox.kubeconfig}",
        "--secure-port=0",
        "--leader-elect=false",
    ]
    with subprocess.Popen(placing) as kube_scheduler:
        try:
            await helm("install", "lab", ROOT / "deploy" / "helm", "--values", tmp_path / "values.json")
            user = await person(phalanx.cluster, phalanx.namespace, "user")
            (api, _) = [
                pod["status"]["podIP"]
                for pod in await phalanx.cluster.pods(home)
                if "-api-" in pod["metadata"]["name"]
            ]
            hello = {
                "name": "hello",
                "namespace": phalanx.namespace,
                "roles": [script("echo hello from $(hostname)", 2)],
            }
            post = f"wget -O- --header 'Authorization: Bearer {user.token}' --post-data \"$BODY\" http://{api}:8090/v1/commands"
            await phalanx.submit(
                "sender", script(post, 1, {"env": [{"name": "BODY", "value": json.dumps({"submit": hello})}]})
            )

            await phalanx.job("hello", state="succeeded", owner=user.user)

            assert await logs(phalanx, "hello", "--index", 1) == "hello from w-1\n"
            ours = [pod for pod in await phalanx.cluster.pods(home) if pod["status"]["phase"] == "Running"]
            assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in ours] == [0] * 11
            await helm("uninstall", "lab")
        finally:
            kube_scheduler.kill()
