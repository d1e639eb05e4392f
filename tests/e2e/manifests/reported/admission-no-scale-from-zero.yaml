# Expected: Inqueue, so that the operator makes pods and an autoscaler sees them.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: qz}
spec: {}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: fromzero}
spec:
  minMember: 1
  minResources: {example.com/tpu: 4}
  queue: qz
