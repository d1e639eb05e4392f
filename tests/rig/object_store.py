"""A real S3 server on loopback."""

import asyncio
import contextlib
import secrets
import socket
import subprocess

import aiohttp

from phalanx.sandbox.downloads import program
from tests.rig.waiting import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.asynccontextmanager
async def s3_server(folder):
    """Yields the section `logs` of a config that archives to it."""
    (folder / "s3" / "bucket").mkdir(parents=True)
    address, secret = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    environment = {"HOME": str(folder), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    environment |= {"MINIO_ROOT_USER": "phalanx", "MINIO_ROOT_PASSWORD": secret}
    command = [await asyncio.to_thread(program, "minio"), "server", "--quiet", "--address", address, "s3"]

    async def is_ready():
        assert server.poll() is None, (folder / "s3.log").read_text()
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{address}/minio/health/cluster") as response:
                return response.ok

    with (
        (folder / "s3.log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            await until(is_ready)
            s3 = {"endpoint": f"http://{address}", "accessKeyId": "phalanx", "secretAccessKey": secret}
            yield {"archive": "s3://bucket/site/logs", "s3": s3}
        finally:
            server.kill()
