# Room for 4 of 8 pods, minMember 3; the master has the higher priority.
# Expected: the master is among those that start.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: lead}
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: rest}
value: 10
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: el}
spec: {minMember: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: el-compute}
spec:
  parallelism: 7
  completions: 7
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: el, volcano.sh/task-spec: compute}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        resources:
          limits: {cpu: 1}
      priorityClassName: rest
---
apiVersion: batch/v1
kind: Job
metadata: {name: el-master}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: el, volcano.sh/task-spec: master}
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        resources:
          limits: {cpu: 1}
      priorityClassName: lead
