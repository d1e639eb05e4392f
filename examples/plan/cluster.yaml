# A stand-in for `kubectl get nodes,pods -A -o yaml`: two nodes of 8 GPUs, with a pod on each.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-0}
    status:
      allocatable: {cpu: "64", memory: 256Gi, nvidia.com/gpu: "8", pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1}
    status:
      allocatable: {cpu: "64", memory: 256Gi, nvidia.com/gpu: "8", pods: "110"}
  - apiVersion: v1
    kind: Pod
    metadata: {name: serving, namespace: default}
    spec:
      schedulerName: default-scheduler
      nodeName: gpu-0
      containers:
        - {name: main, image: busybox, resources: {limits: {nvidia.com/gpu: "4"}}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: sweep, namespace: default}
    spec:
      schedulerName: phalanx
      nodeName: gpu-1
      containers:
        - {name: main, image: busybox, resources: {limits: {nvidia.com/gpu: "2"}}}
    status: {phase: Running}
