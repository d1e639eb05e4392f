"""A bare client of the API server, for checks that must share no code with the product."""

import asyncio
import json
import ssl
from base64 import b64decode
from pathlib import Path

import aiohttp
import yaml


def session_for(kubeconfig, **options):
    """For a sandbox's kubeconfig, which has one server and one token."""
    document = yaml.safe_load(Path(kubeconfig).read_text())
    cluster, token = document["clusters"][0]["cluster"], document["users"][0]["user"]["token"]
    trust = ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode())
    return aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {token}"},
        connector=aiohttp.TCPConnector(ssl=trust, limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=10),
        read_bufsize=2**20,
        **options,
    )


async def listing(session, path):
    async with session.get(path, raise_for_status=True) as response:
        return await response.json()


async def follow(session, path, take_list, take_change):
    """Lists and watches for ever. It lists again only when the server has forgotten where it was."""
    version = None
    while True:
        try:
            if version is None:
                found = await listing(session, path)
                take_list(found["items"])
                version = found["metadata"]["resourceVersion"]
            query = {"watch": "1", "resourceVersion": version}
            async with session.get(path, params=query, raise_for_status=True) as response:
                async for line in response.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        version = None
                        break
                    version = event["object"]["metadata"]["resourceVersion"]
                    take_change(event["object"], event["type"] == "DELETED")
        except (aiohttp.ClientError, OSError, json.JSONDecodeError):
            pass
        await asyncio.sleep(0.2)
