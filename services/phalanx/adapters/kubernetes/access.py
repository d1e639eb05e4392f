"""Credentials for the API server, kept fresh, and whether a proxy stands in the way."""

import asyncio
import contextlib
import os
import socket
import struct
from functools import partial
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import structlog
import yaml
from aiohttp import AddrInfoType
from kubernetes_asyncio import config
from kubernetes_asyncio.client import ApiClient, Configuration

from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import InvalidInput
from phalanx.runtime.backoff import wait_for

log = structlog.get_logger(__name__)

_WATCH_CONNECTIONS = 32
_REFRESH_SECONDS = 60
_RETRY_SECONDS = 2
_PLUGIN_SECONDS = 30


class Access:
    def __init__(self, api: ApiClient, loader: Any) -> None:
        self.api = api
        self.was_denied = asyncio.Event()
        """Set it after a 401, and the credentials are loaded anew without waiting."""
        self._loader = loader

    async def keep_fresh(self) -> None:
        """A kubeconfig's plugin may fail or hang now and then. The last token stays in use meanwhile."""
        seconds = _REFRESH_SECONDS
        while self._loader is not None:
            await asyncio.sleep(_RETRY_SECONDS)
            await wait_for(self.was_denied, seconds)
            self.was_denied.clear()
            try:
                await asyncio.wait_for(self._loader.load_and_set(self.api.configuration), _PLUGIN_SECONDS)
                seconds = _REFRESH_SECONDS
            except (config.ConfigException, OSError, ValueError, TypeError) as error:
                log.warning("cannot refresh the credentials for Kubernetes", cause=str(error) or repr(error))
                seconds = _RETRY_SECONDS


async def load_access(settings: KubernetesSettings) -> Access:
    configuration = Configuration()
    loader = None
    configuration.connection_pool_maxsize = settings.concurrency + _WATCH_CONNECTIONS
    try:
        if not (settings.kubeconfig or settings.context) and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
        else:
            loader = await config.load_kube_config(
                settings.kubeconfig, settings.context, configuration, persist_config=False
            )
        configuration.trust_env = _may_need_a_proxy(configuration.host or "")
        api: Any = ApiClient(configuration)
        # kubernetes-asyncio makes the connector, and passes it no options.
        api.rest_client.pool_manager.connector._socket_factory = partial(
            _forgetful_socket, settings.request_timeout_seconds
        )
        return Access(api, loader)
    except (config.ConfigException, OSError) as error:
        raise InvalidInput("kubernetes.kubeconfig", f"cannot be used: {error}") from None
    # Their texts would quote the file, which holds secrets.
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        cause = "is not a well-formed kubeconfig; check it with `kubectl config view`"
        raise InvalidInput("kubernetes.kubeconfig", cause) from None


def _forgetful_socket(timeout_seconds: float, address: AddrInfoType) -> socket.socket:
    """It drops what it could not deliver, once it is closed or after the time-out.

    The kernel would otherwise keep trying for minutes, and so create a pod when a partition heals, long after
    its room has gone to another.
    """
    line = socket.socket(*address[:3])
    line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * timeout_seconds))
    return line


def _may_need_a_proxy(server: str) -> bool:
    """Looking for one on each request doubles the client's CPU. It knows names in NO_PROXY, but no ranges."""
    proxies = getproxies_environment()
    for entry in proxies.get("no", "").split(","):
        with contextlib.suppress(ValueError):
            if ip_address(urlsplit(server).hostname or "") in ip_network(entry.strip(), strict=False):
                return False
    return "https" in proxies
