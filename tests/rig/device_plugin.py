"""A device plugin for a real kubelet. It speaks just enough of the kubelet's protocol, in raw protobuf."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from phalanx.sandbox.real.layout import RealNode

DEVICE = "example.com/gpu"


def _field(number, value):
    value = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(value)]) + value


@contextlib.contextmanager
def device_plugin(sandbox, number, devices, *, broken):
    """A broken one offers its devices as healthy, and fails to allocate them."""
    over = threading.Event()

    def list_and_watch(*_):
        yield b"".join(_field(1, _field(1, f"gpu{n}") + _field(2, "Healthy")) for n in range(devices))
        over.wait()

    def allocate(_, context):
        if broken:
            context.abort(grpc.StatusCode.INTERNAL, "the GPU has fallen off the bus")
        return _field(1, b"")

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    # The folder's own path may be too long for a socket.
    folder = os.open(RealNode(number).home(sandbox.folder) / "lib/kubelet/device-plugins", os.O_RDONLY)
    sockets = f"unix:/proc/self/fd/{folder}"
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)]
    )
    server.add_insecure_port(f"{sockets}/gpu.sock")
    server.start()
    try:
        with grpc.insecure_channel(
            f"{sockets}/kubelet.sock", [("grpc.default_authority", "kubelet")]
        ) as channel:
            request = _field(1, "v1beta1") + _field(2, "gpu.sock") + _field(3, DEVICE)
            channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=30)
        yield
    finally:
        over.set()
        server.stop(0).wait()
        os.close(folder)
