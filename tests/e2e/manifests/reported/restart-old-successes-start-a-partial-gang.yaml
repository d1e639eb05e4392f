# Expected: the new Job needs 3 nodes and has 2, so no pod starts.
apiVersion: v1
kind: Node
metadata:
  name: f-0
  labels: {kubernetes.io/hostname: f-0, case: f, step: '1'}
status:
  allocatable: {pods: 110, cpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: f-1
  labels: {kubernetes.io/hostname: f-1, case: f, step: '1'}
status:
  allocatable: {pods: 110, cpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: f-2
  labels: {kubernetes.io/hostname: f-2, case: f, step: '1'}
status:
  allocatable: {pods: 110, cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: qf
  labels: {step: '1'}
spec: {}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: f-gang
  labels: {step: '1'}
spec: {minMember: 3, queue: qf}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: f-gang
  labels: {step: '1'}
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: f-gang, sandbox.phalanx/termination-seconds: '10'}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        resources:
          limits: {cpu: 4}
      nodeSelector: {case: f}
