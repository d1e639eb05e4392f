# Expected: "wide" is TooLarge and blocks nobody, so "small" becomes Inqueue and its operator can make pods.
apiVersion: v1
kind: Node
metadata:
  name: q-0
  labels: {kubernetes.io/hostname: q-0, case: q, step: '1'}
status:
  allocatable: {pods: 110, cpu: 8, example.com/fpga: 1}
---
apiVersion: v1
kind: Node
metadata:
  name: q-1
  labels: {kubernetes.io/hostname: q-1, case: q, step: '1'}
status:
  allocatable: {pods: 110, cpu: 8, example.com/fpga: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: qq
  labels: {step: '1'}
spec: {}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: wide
  labels: {step: '1'}
spec:
  minMember: 1
  minResources: {example.com/fpga: 2}
  queue: qq
---
apiVersion: v1
kind: Pod
metadata:
  name: wide
  annotations: {scheduling.k8s.io/group-name: wide}
  labels: {step: '1'}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {example.com/fpga: 2}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: small
  labels: {step: '2'}
spec:
  minMember: 1
  minResources: {example.com/fpga: 1}
  queue: qq
