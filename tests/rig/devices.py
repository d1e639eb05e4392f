"""Plays a DRA driver's part in the API server, and writes claims."""

from phalanx.adapters.kubernetes.claims import claims_path
from phalanx.formats.kubernetes.devices.claims import CLASSES_PATH
from phalanx.formats.kubernetes.devices.slices import GROUP_VERSION, SLICES_PATH

MEMORY = {"value": "80Gi", "requestPolicy": {"default": "80Gi", "validRange": {"min": "1Mi", "step": "1Mi"}}}


def gpu(number, shareable=True, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    device = {
        "name": f"gpu-{number}",
        "attributes": {name: {kinds[type(each)]: each} for name, each in attributes.items()},
    }
    return device | ({"allowMultipleAllocations": True, "capacity": {"memory": MEMORY}} if shareable else {})


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def claiming(source, replicas=1, command=None, *, shared=False, name="w"):
    """A role whose pods have one claim."""
    main = {"name": "main", "image": "busybox", "resources": {"claims": [{"name": "own"}]}}
    main |= {"command": ["sh", "-c", command]} if command else {}
    spec = {
        "containers": [main],
        "resourceClaims": [entry(source, shared)],
        "terminationGracePeriodSeconds": 1,
    }
    return {"name": name, "replicas": replicas, "template": {"spec": spec}}


def entry(source, shared=False):
    return {"name": "own", "resourceClaimName" if shared else "resourceClaimTemplateName": source}


class Driver:
    """Its name, which is also its class's, is unique to the namespace."""

    def __init__(self, cluster, namespace):
        self.name = f"{namespace}.example.com"
        self._cluster = cluster
        self._namespace = namespace

    async def add_class(self, resource="nvidia.com/gpu", **spec):
        spec |= {"selectors": cel(f'device.driver == "{self.name}"')}
        spec |= {"extendedResourceName": resource} if resource else {}
        await self._cluster.create(CLASSES_PATH, {"metadata": {"name": self.name}, "spec": spec})

    async def add_slice(self, pool, devices, **spec):
        """On the node of the pool's name, unless `spec` says where."""
        place = {} if spec.keys() & {"allNodes", "nodeSelector", "nodeName"} else {"nodeName": pool}
        spec |= place | {"driver": self.name, "devices": devices}
        spec["pool"] = {"name": pool, "generation": 1, "resourceSliceCount": 1}
        await self._cluster.create(
            SLICES_PATH, {"metadata": {"name": f"{self._namespace}-{pool}"}, "spec": spec}
        )

    def request(self, name="gpu", **exactly):
        return {"name": name, "exactly": {"deviceClassName": self.name} | exactly}

    async def add_template(self, name, *requests, **devices):
        path = f"/apis/{GROUP_VERSION}/namespaces/{self._namespace}/resourceclaimtemplates"
        spec = {"devices": {"requests": list(requests) or [self.request()]} | devices}
        await self._cluster.create(path, {"metadata": {"name": name}, "spec": {"spec": spec}})

    async def add_claim(self, name, *requests, **devices):
        spec = {"devices": {"requests": list(requests) or [self.request()]} | devices}
        return await self._cluster.create(
            claims_path(self._namespace), {"metadata": {"name": name}, "spec": spec}
        )

    async def allocate(self, name, pool, device):
        """As another scheduler would."""
        result = {"request": "gpu", "driver": self.name, "pool": pool, "device": device}
        status = {"status": {"allocation": {"devices": {"results": [result]}}}}
        await self.add_claim(name)
        await self._cluster.patch(claims_path(self._namespace, name) + "/status", status)

    async def claims(self):
        return (await self._cluster.client.request("GET", claims_path(self._namespace)))["items"]

    async def allocated(self):
        """The results of all allocations, each with the names of the pods that it is reserved for."""
        return [
            result | {"pods": [each["name"] for each in claim["status"].get("reservedFor", ())]}
            for claim in await self.claims()
            for result in claim["status"].get("allocation", {}).get("devices", {}).get("results", ())
        ]
