# Expected: app1's minResources take the whole cap, so app2's driver waits and app1's executor runs.
apiVersion: v1
kind: Node
metadata:
  name: s-0
  labels: {kubernetes.io/hostname: s-0, case: s, step: '1'}
status:
  allocatable: {pods: 110, cpu: 16}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: qs
  labels: {step: '1'}
spec:
  capability: {cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: app1
  labels: {step: '1'}
spec:
  minMember: 1
  minResources: {cpu: 4}
  queue: qs
---
apiVersion: v1
kind: Pod
metadata:
  name: app1-driver
  labels: {spark-role: driver, step: '1'}
  annotations: {scheduling.k8s.io/group-name: app1}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 2}
  nodeSelector: {case: s}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: app2
  labels: {step: '2'}
spec:
  minMember: 1
  minResources: {cpu: 4}
  queue: qs
---
apiVersion: v1
kind: Pod
metadata:
  name: app2-driver
  labels: {spark-role: driver, step: '2'}
  annotations: {scheduling.k8s.io/group-name: app2}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 2}
  nodeSelector: {case: s}
---
apiVersion: v1
kind: Pod
metadata:
  name: app1-exec
  labels: {spark-role: executor, step: '3'}
  annotations: {scheduling.k8s.io/group-name: app1}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 2}
  nodeSelector: {case: s}
---
apiVersion: v1
kind: Pod
metadata:
  name: app2-exec
  labels: {spark-role: executor, step: '3'}
  annotations: {scheduling.k8s.io/group-name: app2}
spec:
  schedulerName: phalanx
  restartPolicy: Never
  containers:
  - name: main
    image: busybox
    resources:
      limits: {cpu: 2}
  nodeSelector: {case: s}
