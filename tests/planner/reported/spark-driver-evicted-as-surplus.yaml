# Expected: evict the younger one-pod job "idle", or all of "app". Never the driver while executors stay.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: new}
spec: {minMember: 1, queue: owner}
---
apiVersion: v1
kind: Pod
metadata:
  name: new
  annotations: {scheduling.k8s.io/group-name: new}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 8}
