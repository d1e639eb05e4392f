"""A user's token from their kubeconfig, read without a Kubernetes library."""

import asyncio
import json
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from phalanx.formats.files.documents import read_document
from phalanx.model.errors import InvalidInput, NotLoggedIn

Object = dict[str, Any]

_PLUGIN_SECONDS = 300
"""It may ask its user to log in."""


def default_kubeconfigs() -> tuple[str, ...]:
    listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    return tuple(str(Path(each).absolute()) for each in listed) or (str(Path.home() / ".kube" / "config"),)


def current_context(paths: Sequence[str]) -> str:
    for _, document in _documents(paths):
        if context := document.get("current-context"):
            return str(context)
    raise NotLoggedIn(f"{', '.join(paths)} has no current context; name a kubeconfig or a context")


async def token_of(paths: Sequence[str], context: str) -> tuple[str, float | None]:
    """And when it expires, if a plugin made it and says so."""
    try:
        _, chosen = _entry(paths, "context", context)
        folder, user = _entry(paths, "user", chosen["user"])
        if "exec" in user:
            return await _from_plugin(user["exec"], folder)
        from_file = user.get("tokenFile") and (folder / user["tokenFile"]).read_text()
        token = (
            from_file or user.get("token") or user.get("auth-provider", {}).get("config", {}).get("id-token")
        )
    except OSError as error:
        raise NotLoggedIn(f"{error.filename}, which the kubeconfig names: {error.strerror}") from None
    except (KeyError, TypeError, AttributeError, ValueError):
        raise NotLoggedIn(f'the user of the context "{context}", or its plugin, gives no token') from None
    if not token:
        raise NotLoggedIn(
            f'the user of the context "{context}" has no token, and a certificate cannot stand in'
        )
    return str(token).strip(), None


def _documents(paths: Sequence[str]) -> list[tuple[Path, Object]]:
    found = []
    for path in filter(Path.exists, map(Path, paths)):
        try:
            found.append((path.parent, dict(read_document(path) or {})))
        # Their texts would quote the file, which holds secrets.
        except (InvalidInput, TypeError, ValueError):
            raise NotLoggedIn(f"{path} is not a well-formed kubeconfig; try `kubectl config view`") from None
    if not found:
        raise NotLoggedIn(f"there is no kubeconfig at {', '.join(paths)}")
    return found


def _entry(paths: Sequence[str], kind: str, name: str) -> tuple[Path, Object]:
    """As in kubectl, the first file that has it wins."""
    for folder, document in _documents(paths):
        for entry in document.get(f"{kind}s") or ():
            if entry["name"] == name:
                return folder, entry[kind] or {}
    raise NotLoggedIn(f'the kubeconfig has no {kind} "{name}"')


async def _from_plugin(plugin: Object, folder: Path) -> tuple[str, float | None]:
    asked = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": False}}
    own = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    process = await asyncio.create_subprocess_exec(
        folder / plugin["command"] if "/" in plugin["command"] else plugin["command"],
        *plugin.get("args") or (),
        env=os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(asked)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        printed, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except TimeoutError:
        process.kill()
        raise NotLoggedIn(f"the kubeconfig's plugin {plugin['command']} did not end") from None
    status = json.loads(printed)["status"]
    expiry = status.get("expirationTimestamp")
    return status["token"], datetime.fromisoformat(expiry).timestamp() if expiry else None
