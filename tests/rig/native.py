"""Native workloads, made and read as their users do: as objects in the API server."""

from pathlib import Path

import yaml

from tests.rig.cluster import GPU

VOLCANO = "scheduling.volcano.sh/v1beta1"
KUBE_BATCH = "scheduling.incubator.k8s.io/v1alpha1"
KUBE_BATCH_2 = "scheduling.sigs.dev/v1alpha2"
PLUGINS = "scheduling.x-k8s.io/v1alpha1"
OLD_PLUGINS = "scheduling.sigs.k8s.io/v1alpha1"

_LABELS = {PLUGINS: "scheduling.x-k8s.io/pod-group", OLD_PLUGINS: "pod-group.scheduling.sigs.k8s.io"}
_CLUSTER_WIDE = ("Queue", "PriorityClass", "HyperNode", "CustomResourceDefinition")


def path_of(api, kind, namespace, name=""):
    root = "/api/v1" if api == "v1" else f"/apis/{api}"
    within = "" if kind in _CLUSTER_WIDE else f"/namespaces/{namespace}"
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"{root}{within}/{plural}/{name}".rstrip("/")


def template(group=None, api=VOLCANO, *, cpu=1, gpus=0, run=None, labels=None, annotations=None, **spec):
    """Without `run`, a shell command, the pod runs until it is deleted."""
    metadata = {"labels": dict(labels or {}), "annotations": dict(annotations or {})}
    if group and api in _LABELS:
        metadata["labels"][_LABELS[api]] = group
    elif group:
        metadata["annotations"]["scheduling.k8s.io/group-name"] = group
    limits = {"cpu": str(cpu)} | ({GPU: str(gpus)} if gpus else {})
    container = {"name": "main", "image": "busybox", "resources": {"limits": limits}}
    container |= {"command": ["sh", "-c", run]} if run else {}
    defaults = {"schedulerName": "phalanx", "restartPolicy": "Never", "containers": [container]}
    return {"metadata": metadata, "spec": defaults | spec}


def scheduled_condition(pod):
    conditions = pod["status"].get("conditions") or ()
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


class Workloads:
    """What it makes is removed by `clear`."""

    def __init__(self, phalanx):
        self._phalanx = phalanx
        self._cluster = phalanx.cluster
        self._made = []

    def path(self, api, kind, name="", namespace=None):
        return path_of(api, kind, namespace or self._phalanx.namespace, name)

    async def create(self, api, kind, name, namespace=None, metadata=None, **fields):
        body = {"apiVersion": api, "kind": kind, "metadata": {"name": name} | (metadata or {})} | fields
        created = await self._cluster.create(self.path(api, kind, namespace=namespace), body)
        if kind in ("PodGroup", "ElasticQuota"):
            self._made.append(self.path(api, kind, name, namespace))
        return created

    async def apply(self, manifest, step=None, only=None):
        """An object with no namespace goes to the test's own, as with `kubectl apply -n -l step=STEP`."""
        for each in yaml.safe_load_all(Path(manifest).read_text()):
            api, kind, metadata = each.pop("apiVersion"), each.pop("kind"), each.pop("metadata")
            if (step and metadata["labels"]["step"] != str(step)) or only not in (None, kind):
                continue
            if kind == "Node":
                await self._cluster.add_node(
                    metadata["name"], labels=metadata["labels"], **each["status"]["allocatable"]
                )
            elif kind == "Namespace":
                await self._cluster.add_namespace(metadata["name"])
            else:
                await self.create(api, kind, metadata["name"], metadata.get("namespace"), metadata, **each)

    async def group(self, name, least, api=VOLCANO, namespace=None, **spec):
        return await self.create(api, "PodGroup", name, namespace, spec={"minMember": least} | spec)

    async def queue(self, name, api=VOLCANO, **spec):
        return await self.create(api, "Queue", name, spec=spec)

    async def priority_class(self, name, value, **fields):
        return await self.create("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)

    async def pod(self, name, *arguments, namespace=None, **fields):
        return await self.create("v1", "Pod", name, namespace, **template(*arguments, **fields))

    async def pods(self, group, count, api=VOLCANO, first=0, **fields):
        """Named GROUP-0 and on."""
        for index in range(first, first + count):
            await self.pod(f"{group}-{index}", group, api, **fields)

    async def job(self, name, count, pod, **spec):
        spec = {"completions": count, "parallelism": count, "template": pod} | spec
        return await self.create("batch/v1", "Job", name, spec=spec)

    async def get(self, api, kind, name, namespace=None):
        return await self._cluster.client.find(self.path(api, kind, name, namespace))

    async def edit(self, api, kind, name, **changes):
        return await self._cluster.patch(self.path(api, kind, name), changes)

    async def delete(self, api, kind, name, **options):
        await self._cluster.delete(self.path(api, kind, name), **options)

    async def nodes(self, namespace=None):
        """By the name of each pod that is not being deleted, its node or None."""
        pods = await self._cluster.pods(namespace or self._phalanx.namespace)
        return {
            pod["metadata"]["name"]: pod["spec"].get("nodeName")
            for pod in pods
            if "deletionTimestamp" not in pod["metadata"]
        }

    async def status(self, api, kind, name, namespace=None, /, **wanted):
        """The object's status, once it has these values."""

        async def found():
            status = (await self.get(api, kind, name, namespace)).get("status") or {}
            return wanted.items() <= status.items() and status

        return await self._phalanx.until(found, wanted=f"{kind} {name} with the status {wanted}")

    async def unscheduled(self, name, reason, namespace=None):
        """The pod's PodScheduled condition, once it is false for this reason."""

        async def found():
            condition = scheduled_condition(await self.get("v1", "Pod", name, namespace))
            return (condition.get("status"), condition.get("reason")) == ("False", reason) and condition

        return await self._phalanx.until(found, wanted=f"pod {name} unscheduled for {reason}")

    async def events(self, name, reason):
        """The Events on the object of that name, once there is one."""

        async def found():
            params = {"fieldSelector": f"involvedObject.name={name},reason={reason}"}
            events = (await self._cluster.client.request("GET", "/api/v1/events", params=params))["items"]
            return [each for each in events if each["metadata"]["namespace"] in namespaces]

        namespaces = {"default", *self._cluster.namespaces}
        return await self._phalanx.until(found, wanted=f"an Event {reason} on {name}")

    async def clear(self):
        for path in self._made:
            await self._cluster.delete(path)
