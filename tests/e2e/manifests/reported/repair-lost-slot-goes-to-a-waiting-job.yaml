# Expected: the replacement, which the Job controller makes 10 s later, gets the slot (law 1). b-other waits.
apiVersion: v1
kind: Node
metadata:
  name: b-0
  labels: {kubernetes.io/hostname: b-0, case: b, step: '1'}
status:
  allocatable: {pods: 110, cpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {kubernetes.io/hostname: b-1, case: b, step: '1'}
status:
  allocatable: {pods: 110, cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: qb
  labels: {step: '1'}
spec: {}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: b-gang
  labels: {step: '1'}
spec: {minMember: 2, queue: qb}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: b-gang
  labels: {step: '1'}
spec:
  parallelism: 2
  completions: 2
  backoffLimit: 10
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: b-gang}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        resources:
          limits: {cpu: 4}
      nodeSelector: {case: b}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: b-other
  labels: {step: '2'}
spec: {minMember: 1, queue: qb}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: b-other
  labels: {step: '2'}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: b-other}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        resources:
          limits: {cpu: 4}
      nodeSelector: {case: b}
