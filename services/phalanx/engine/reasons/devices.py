"""What the pool lacks for a pod's devices, in words."""

import numpy as np

from phalanx.engine.placement.allocations import Allocations, Present
from phalanx.engine.placement.packing import capacity
from phalanx.engine.reasons.words import listed, pods_text
from phalanx.engine.state.amounts import amount_text
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import GPU
from phalanx.model.scheduling.plans import Wait, WaitReason


def unequipped(state: State, shape: Shape) -> Wait | None:
    """Set if nodes suit the pod, and none of them can give devices in the way that it asks."""
    node_set, devices = state.node_set(shape), state.nodes.devices
    suited = node_set.selected & node_set.tolerated
    with_devices = [column for column in devices.types if suited[column]]
    if node_set.equipped[with_devices or suited].any() or not suited.any():
        return None
    types = sorted({devices.types[column] for column in with_devices} - {""})
    if shape.device_type and shape.device_type not in types:
        found = listed(types[:8]) if types else f"no label {devices.type_label}"
        message = f"needs devices of the type {shape.device_type}; the nodes that it may use have {found}"
        return Wait(WaitReason.NO_MATCHING_NODES, message)
    if not shape.fraction:
        cause = (
            "its nodes offer its devices only to claims, and no DeviceClass has their extendedResourceName"
        )
        return Wait(WaitReason.NO_MATCHING_NODES, cause)
    stocks = [devices.stocks[column] for column in with_devices if column in devices.stocks]
    if any(stock.devices[place].shareable for stock in stocks for place in stock.gpus):
        lack = "the capacities of its shared GPUs come in larger parts"
    elif any(stock.gpus for stock in stocks):
        lack = "no GPU in a ResourceSlice has allowMultipleAllocations (the feature DRAConsumableCapacity)"
    else:
        lack = "no node offers its GPUs through a DRA driver with consumable capacity, so none can share one"
    return Wait(WaitReason.NO_SHARED_DEVICES, f"needs {amount_text(GPU, shape.fraction)} {GPU}; {lack}")


def unallocated(state: State, ask: Ask, room: Ints, present: Present) -> str | None:
    """Set if a role's claims find too few devices on the nodes that have room for its pods."""
    allocations = Allocations(state, ask.cluster, present)
    for shape, count in ask.parts:
        if shape.claimed.claims:
            fitting = int(np.sum(allocations.room_for(shape, capacity(state, shape, room, None), count)))
            if fitting < count:
                names = listed(f'"{claim.source}"' for claim in shape.pod.device_claims)
                return f"needs the devices of {names} for {pods_text(count)}; there are enough for {fitting}"
    return None
