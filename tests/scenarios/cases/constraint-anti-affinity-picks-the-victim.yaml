about: >-
  Cores are free. The victim is the pod that the asker must not meet.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 8}}
  jobs:
    - {name: bystander, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - name: noisy
      priority: 1
      roles:
        - name: w
          replicas: 1
          template:
            metadata: {labels: {app: noisy}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
    - name: shy
      priority: 9
      submitAt: 5
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - {labelSelector: {matchLabels: {app: noisy}}, topologyKey: kubernetes.io/hostname}
expect:
  start: {shy: 5}
  evicted: {noisy: 1}
  reason: {noisy: Constraints}
