"""Random nodes, running pods, and pods with mixes of constraints.

A world has topology keys of its own, so that many can share one cluster.
"""

from tests.rig.installation import merged

KINDS = (
    *("selector", "node_affinity", "affinity", "anti_affinity", "repelled"),
    *("taints", "cordon", "ports", "spread", "init_containers", "volumes"),
)
NODES = 6
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CORDON = "node.kubernetes.io/unschedulable"
_ZONE = "topology.kubernetes.io/zone"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
_VALUES = {"app": "abc", "tier": "xy", "team": "pq", "disk": "sh", "size": "2468", _ZONE: "uv"}


class World:
    def __init__(self, name, random, namespaces):
        self.name = name
        self.node_names = [f"{name}-{number}" for number in range(NODES)]
        self.storage = []
        """The paths and bodies of the classes, volumes and claims that its pods have come to need."""
        self._random = random
        self._namespaces = namespaces

    def node(self, name):
        """Arguments for `Cluster.add_node`."""
        pick = self._random.choice
        labels = {"world": self.name, f"{self.name}/host": name} | self._labels("disk", "size", _ZONE)
        if self._chance(0.85):
            labels[f"{self.name}/zone"] = pick("abc")
        taints = [
            {"key": key, "value": pick(["", "1"]), "effect": pick(_EFFECTS)}
            for key in ("gpu", "spot")
            if self._chance(0.4)
        ]
        spec = {"taints": taints, "unschedulable": self._chance(0.4)}
        return {"name": name, "labels": labels, "spec": spec, "cpu": pick([3, 4, 6]), "memory": "4Gi"}

    def resident(self, name, node):
        """A pod that runs already. Four of them fit on any node."""
        container = self._container("main", cpu=self._random.choice(["100m", "700m"]))
        spec = {"nodeName": node, "containers": [container | {"ports": self._host_ports()}]}
        if self._chance(0.45):
            term = self._pod_term({"matchExpressions": [self._expression("team", "In", "Exists")]})
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        return merged(self._pod(name), {"spec": spec})

    def candidate(self, name, kinds):
        """A pod that any node of the world would take, were it not for these kinds of constraint."""
        pod = merged(self._pod(name), {"spec": {"nodeSelector": {"world": self.name}}})
        pod["spec"]["tolerations"] = [
            {"key": key, "operator": "Exists"}
            for kind, keys in (("taints", ("gpu", "spot")), ("cordon", (_CORDON,)))
            for key in keys
            if kind not in kinds
        ]
        for kind in kinds:
            getattr(self, f"_add_{kind}")(pod["metadata"], pod["spec"])
        return pod

    def _add_selector(self, metadata, spec):
        key = self._random.choice(["disk", _ZONE])
        spec["nodeSelector"][key] = self._random.choice(_VALUES[key])

    def _add_node_affinity(self, metadata, spec):
        terms = self._some(self._node_term) + [{}] * self._chance(0.1)
        spec.setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}

    def _add_affinity(self, metadata, spec):
        terms = self._some(lambda: self._pod_term(self._selector()))
        spec.setdefault("affinity", {})["podAffinity"] = {REQUIRED: terms}

    def _add_anti_affinity(self, metadata, spec):
        terms = self._some(lambda: self._pod_term(self._selector()))
        spec.setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: terms}

    def _add_repelled(self, metadata, spec):
        metadata["labels"]["team"] = self._random.choice(_VALUES["team"])

    def _add_taints(self, metadata, spec):
        pick = self._random.choice
        for key in self._random.sample(["gpu", "spot", "other"], pick([0, 1, 2])):
            how = pick([{"operator": "Exists"}, {"operator": "Equal", "value": "1"}, {}])
            spec["tolerations"].append({"key": key, "effect": pick(["", "", *_EFFECTS])} | how)
        if self._chance(0.15):
            spec["tolerations"].append({"operator": "Exists", "effect": pick(_EFFECTS)})

    def _add_cordon(self, metadata, spec):
        effect = self._random.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        spec["tolerations"].append({"key": _CORDON, "operator": "Exists", "effect": effect})

    def _add_ports(self, metadata, spec):
        ports = self._host_ports(0.8)
        if self._chance(0.25):
            container = self._container("proxy") | {"ports": ports} | self._maybe(restartPolicy="Always")
            spec.setdefault("initContainers", []).append(container)
        elif self._chance(0.25):
            spec["hostNetwork"] = True
            spec["containers"][0]["ports"] = [{"containerPort": port["hostPort"]} for port in ports]
        else:
            spec["containers"][0]["ports"] = ports

    def _add_spread(self, metadata, spec):
        pick, policies = self._random.choice, ["Honor", "Ignore"]
        spec["topologySpreadConstraints"] = [
            {"topologyKey": f"{self.name}/{key}", "maxSkew": pick([1, 1, 2])}
            | {"whenUnsatisfiable": "DoNotSchedule", "labelSelector": (selector := self._selector())}
            | self._maybe(minDomains=pick([2, 3, 7]), nodeAffinityPolicy=pick(policies))
            | self._maybe(nodeTaintsPolicy=pick(policies))
            | (self._maybe(matchLabelKeys=["tier"]) if selector is not None else {})
            for key in self._random.sample(["zone", "host"], pick([1, 1, 2]))
        ]

    def _add_init_containers(self, metadata, spec):
        def cpu(most):
            return f"{self._random.randrange(100, most, 100)}m"

        spec["containers"][0]["resources"] = self._container("", cpu=cpu(2000))["resources"]
        for number in range(self._random.randint(1, 3)):
            sidecar = self._maybe(restartPolicy="Always")
            container = self._container(f"init-{number}", cpu=cpu(2000 if sidecar else 5000)) | sidecar
            spec.setdefault("initContainers", []).append(container)

    def _add_volumes(self, metadata, spec):
        spec["volumes"] = []
        shared = f"{metadata['name']}-local"
        for number in range(self._random.choice([1, 1, 2])):
            name = f"{metadata['name']}-{number}"
            claim = self._random.choice([self._bound, self._provisioned, self._local])(name, shared)
            claim = merged({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"]}}, claim)
            claim["spec"]["resources"] = {"requests": {"storage": "2Gi"}}
            path = f"/api/v1/namespaces/{metadata['namespace']}/persistentvolumeclaims"
            self.storage.append((path, claim))
            spec["volumes"].append({"name": f"v{number}", "persistentVolumeClaim": {"claimName": name}})

    def _bound(self, name, _):
        zones = {self._random.choice([_ZONE, _OLD_ZONE]): self._random.choice(["u", "v", "u__v"])}
        terms = self._some(self._node_term) if self._chance(0.6) else None
        self._volume(name, "", "2Gi", terms, zones if self._chance(0.5) else {})
        return {"spec": {"storageClassName": "", "volumeName": name}}

    def _provisioned(self, name, _):
        topology = {"matchLabelExpressions": [{"key": _ZONE, "values": [self._random.choice("uv")]}]}
        mode = "Immediate" if self._chance(0.15) else "WaitForFirstConsumer"
        self._class(name, "example.com/disks", mode, self._maybe(allowedTopologies=[topology]))
        chosen = {"volume.kubernetes.io/selected-node": self._random.choice(self.node_names)}
        return {"metadata": {"annotations": chosen if self._chance(0.2) else {}}} | {
            "spec": {"storageClassName": name}
        }

    def _local(self, name, shared):
        if not any(body["metadata"]["name"] == shared for _, body in self.storage):
            self._class(shared, "kubernetes.io/no-provisioner", "WaitForFirstConsumer", {})
        for number, node in enumerate(self._random.sample(self.node_names, 4)):
            here = {"key": f"{self.name}/host", "operator": "In", "values": [node]}
            size = self._random.choice(["1Gi", "2Gi", "3Gi", "3Gi"])
            self._volume(f"{name}-{number}", shared, size, [{"matchExpressions": [here]}], {})
        return {"spec": {"storageClassName": shared}}

    def _class(self, name, provisioner, mode, more):
        body = {"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode}
        self.storage.append(("/apis/storage.k8s.io/v1/storageclasses", body | more))

    def _volume(self, name, storage_class, size, terms, labels):
        spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/v"}}
        spec |= {"storageClassName": storage_class}
        spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}
        body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        self.storage.append(("/api/v1/persistentvolumes", body))

    def _pod(self, name):
        namespace = self._random.choices(self._namespaces, [5, 1])[0]
        metadata = {"name": name, "namespace": namespace, "labels": self._labels("app", "tier")}
        return {"metadata": metadata, "spec": {"containers": [self._container("main")]}}

    def _container(self, name, **amounts):
        resources = {self._random.choice(["requests", "limits"]): amounts}
        return {"name": name, "image": "busybox", "resources": resources}

    def _host_ports(self, likelihood=0.35):
        pick = self._random.choice
        return [
            {"containerPort": port, "hostPort": port, "protocol": pick(["TCP", "TCP", "TCP", "UDP"])}
            | self._maybe(hostIP=pick(["10.0.0.1", "10.0.0.2", "0.0.0.0"]))
            for port in (80, 443)
            if self._chance(likelihood)
        ]

    def _node_term(self):
        if self._chance(0.2):
            operator, node = self._random.choice(["In", "NotIn"]), self._random.choice(self.node_names)
            return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [node]}]}

        def expression():
            if self._chance(0.3):
                return self._expression("size", "Gt", "Lt")
            return self._expression(self._random.choice(["disk", "size"]))

        return {"matchExpressions": self._some(expression)}

    def _pod_term(self, selector):
        pick = self._random.choice
        scopes = [
            {"namespaces": [pick(self._namespaces)]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"stage": pick("01")}}} | self._maybe(namespaces=["none"]),
        ]
        keys = [{"matchLabelKeys": ["tier"]}, {"mismatchLabelKeys": ["tier"]}]
        term = {"topologyKey": f"{self.name}/{pick(['zone', 'host'])}", "labelSelector": selector}
        term |= pick(scopes) if self._chance(0.4) else {}
        return term | (pick(keys) if selector is not None and self._chance(0.25) else {})

    def _selector(self):
        if self._chance(0.12):
            return self._random.choice([None, {}])
        if self._chance(0.4):
            return {"matchLabels": {"app": self._random.choice(_VALUES["app"])}}
        return {"matchExpressions": [self._expression("app")]}

    def _expression(self, key, *operators):
        operator = self._random.choice(operators or ["In", "In", "NotIn", "Exists", "DoesNotExist"])
        count = {"In": self._random.randint(1, 2), "Exists": 0, "DoesNotExist": 0}.get(operator, 1)
        return {"key": key, "operator": operator, "values": self._random.sample(_VALUES[key], count)}

    def _labels(self, *keys):
        return {key: self._random.choice(_VALUES[key]) for key in keys if self._chance(0.8)}

    def _maybe(self, **fields):
        return {key: value for key, value in fields.items() if self._chance(0.4)}

    def _some(self, make):
        return [make() for _ in range(self._random.choice([1, 1, 2]))]

    def _chance(self, likelihood):
        return self._random.random() < likelihood
