"""A DRA driver for a real kubelet, in raw protobuf. It shows each device to a container as a variable."""

import contextlib
import json
import os
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import yaml

from phalanx.sandbox.real.layout import RealNode

KIND = "example.com/gpu"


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


def _results(sandbox, namespace, name):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    path = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims/{name}"
    token = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
    request = urllib.request.Request(config["clusters"][0]["cluster"]["server"] + path, headers=token)
    trusting = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=sandbox.folder.keys / "ca.crt")
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting).open(request) as answer:
        return json.load(answer)["status"]["allocation"]["devices"]["results"]


@contextlib.contextmanager
def dra_driver(sandbox, number, name, devices):
    home = RealNode(number).home(sandbox.folder)
    edits = [
        {"name": each, "containerEdits": {"env": [f"HAS_{each.upper().replace('-', '_')}=yes"]}}
        for each in devices
    ]
    (home / "cdi" / "gpus.json").write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": KIND, "devices": edits})
    )

    def claims_in(request):
        return [{key: value.decode() for key, value in _fields(claim)} for _, claim in _fields(request)]

    def prepared(result):
        return (
            _field(1, result["request"])
            + _field(2, result["pool"])
            + _field(3, result["device"])
            + _field(4, f"{KIND}={result['device']}")
        )

    def prepare(request, _):
        found = {claim[2]: _results(sandbox, claim[1], claim[3]) for claim in claims_in(request)}
        answers = {
            uid: b"".join(_field(1, prepared(each)) for each in results) for uid, results in found.items()
        }
        return b"".join(_field(1, _field(1, uid) + _field(2, answer)) for uid, answer in answers.items())

    def unprepare(request, _):
        return b"".join(_field(1, _field(1, claim[2]) + _field(2, b"")) for claim in claims_in(request))

    services = {
        "pluginregistration.Registration": {
            "GetInfo": lambda *_: _field(1, "DRAPlugin") + _field(2, name) + _field(4, "v1.DRAPlugin"),
            "NotifyRegistrationStatus": lambda *_: b"",
        },
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": prepare,
            "NodeUnprepareResources": unprepare,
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
        yield
    finally:
        server.stop(0).wait()
        os.close(folder)
