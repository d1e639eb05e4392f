# phalanx plan -f examples/plan/train.yaml --cluster examples/plan/cluster.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: train}
spec: {minMember: 3, priorityClassName: urgent}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: train}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "60"], resources: {limits: {nvidia.com/gpu: 4}}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  schedulerName: phalanx
  containers:
    - {name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 1}}}
