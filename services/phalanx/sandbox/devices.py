"""The objects through which a scenario's node with `dra: true` offers its GPUs, as NVIDIA's driver would."""

import uuid
from collections.abc import Iterator

from phalanx.adapters.kubernetes.claims import claims_path
from phalanx.adapters.kubernetes.client import Object
from phalanx.formats.kubernetes.devices.claims import CLASSES_PATH
from phalanx.formats.kubernetes.devices.slices import SLICES_PATH
from phalanx.model.devices.devices import GPU_DRIVER, Grant
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import GPU, WHOLE

_MEMORY_MIB = 80 * 1024
_DEVICES_PER_SLICE = 64
GPU_CLASS = {
    f"{CLASSES_PATH}/{GPU_DRIVER}": {
        "kind": "DeviceClass",
        "metadata": {"name": GPU_DRIVER},
        "spec": {
            "selectors": [{"cel": {"expression": f'device.driver == "{GPU_DRIVER}"'}}],
            "extendedResourceName": GPU,
        },
    }
}


def device_objects(node: Node, device_type: str, foreign_namespace: str) -> Iterator[tuple[str, Object]]:
    """By API path: its slices, and a claim for each GPU that its foreign pods are on."""
    devices = [_gpu(device.name, device_type) for device in node.devices]
    parts = [devices[at : at + _DEVICES_PER_SLICE] for at in range(0, len(devices), _DEVICES_PER_SLICE)]
    pool = {"name": node.name, "generation": 1, "resourceSliceCount": len(parts)}
    for number, part in enumerate(parts):
        name = f"{node.name}-gpus-{number}"
        spec = {"driver": GPU_DRIVER, "nodeName": node.name, "pool": pool, "devices": part}
        yield f"{SLICES_PATH}/{name}", {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}
    for number, grant in enumerate(node.foreign_grants):
        metadata = {"name": f"{node.name}-{number}", "namespace": foreign_namespace}
        yield (
            claims_path(foreign_namespace, metadata["name"]),
            _claim(node, grant, number) | {"metadata": metadata},
        )


def _gpu(name: str, device_type: str) -> Object:
    memory = f"{_MEMORY_MIB // 1024}Gi"
    policy = {"default": memory, "validRange": {"min": "1Mi", "step": "1Mi"}}
    return {
        "name": name,
        "attributes": {"type": {"string": "gpu"}, "productName": {"string": device_type}},
        "capacity": {"memory": {"value": memory, "requestPolicy": policy}},
        "allowMultipleAllocations": True,
    }


def _claim(node: Node, grant: Grant, number: int) -> Object:
    memory = {"memory": f"{_MEMORY_MIB * grant.thousandths // WHOLE}Mi"}
    request = {"name": "gpu", "exactly": {"deviceClassName": GPU_DRIVER, "capacity": {"requests": memory}}}
    result = {"request": "gpu", "driver": GPU_DRIVER, "pool": node.name, "device": grant.name}
    result |= {"shareID": str(uuid.UUID(int=number + 1))}
    return {
        "kind": "ResourceClaim",
        "spec": {"devices": {"requests": [request]}},
        "status": {"allocation": {"devices": {"results": [result | {"consumedCapacity": memory}]}}},
    }
