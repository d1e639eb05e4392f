"""A DRA driver for a real kubelet, in raw protobuf.

Debian's containerd is too old for CDI, so it shows a pod each device as a file in its volume `devices`.
"""

import contextlib
import json
import os
import ssl
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import grpc
import yaml

from phalanx.sandbox.real.layout import RealNode

VOLUME = {"name": "devices", "emptyDir": {}}
MOUNT = {"name": "devices", "mountPath": "/devices"}


def _field(number, value):
    value = value.encode() if isinstance(value, str) else value
    length = bytes([len(value)]) if len(value) < 128 else bytes([len(value) & 127 | 128, len(value) >> 7])
    return bytes([number << 3 | 2]) + length + value


def _fields(message):
    """Of a message that has only texts and messages, each shorter than 16 KiB."""
    while message:
        start = 2 if message[1] < 128 else 3
        end = start + (message[1] if start == 2 else message[1] & 127 | message[2] << 7)
        yield message[0] >> 3, message[start:end]
        message = message[end:]


def _status(sandbox, namespace, name):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    path = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims/{name}"
    token = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
    request = urllib.request.Request(config["clusters"][0]["cluster"]["server"] + path, headers=token)
    trusting = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=sandbox.folder.keys / "ca.crt")
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting).open(request) as answer:
        return json.load(answer)["status"]


@contextlib.contextmanager
def dra_driver(sandbox, number, name):
    home = RealNode(number).home(sandbox.folder)

    def claims_in(request):
        return [{key: value.decode() for key, value in _fields(claim)} for _, claim in _fields(request)]

    def prepare(request, _):
        for claim in claims_in(request):
            status = _status(sandbox, claim[1], claim[3])
            for pod, result in product(status["reservedFor"], status["allocation"]["devices"]["results"]):
                volume = home / "lib/kubelet/pods" / pod["uid"] / "volumes/kubernetes.io~empty-dir/devices"
                (volume / result["device"]).touch()
        return acknowledge(request, _)

    def acknowledge(request, _):
        return b"".join(_field(1, _field(1, claim[2]) + _field(2, b"")) for claim in claims_in(request))

    registered = threading.Event()
    services = {
        "pluginregistration.Registration": {
            "GetInfo": lambda *_: _field(1, "DRAPlugin") + _field(2, name) + _field(4, "v1.DRAPlugin"),
            "NotifyRegistrationStatus": lambda *_: registered.set() or b"",
        },
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": prepare,
            "NodeUnprepareResources": acknowledge,
        },
    }
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {key: grpc.unary_unary_rpc_method_handler(each) for key, each in methods.items()}
        )
        for service, methods in services.items()
    ]
    # The folder's own path may be too long for a socket.
    folder = os.open(home / "lib/kubelet/plugins_registry", os.O_RDONLY)
    server = grpc.server(ThreadPoolExecutor(4), handlers)
    server.add_insecure_port(f"unix:/proc/self/fd/{folder}/dra.sock")
    server.start()
    try:
        assert registered.wait(30)
        yield
    finally:
        server.stop(0).wait()
        os.close(folder)
