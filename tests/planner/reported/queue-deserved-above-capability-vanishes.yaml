# Volcano 1.11 accepts this queue. Expected: the pod runs under the cap of 4, or its reason names the fault.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: t}
spec:
  deserved: {cpu: 8}
  capability: {cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: a}
spec: {minMember: 1, queue: t}
---
apiVersion: v1
kind: Pod
metadata:
  name: a
  annotations: {scheduling.k8s.io/group-name: a}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 1}
