about: >-
  It blocks nobody, and starts once the pod that it wants is there.
scenario:
  nodes:
    - {name: a, count: 2, allocatable: {cpu: 1}, labels: {zone: a}}
    - {name: b, count: 3, allocatable: {cpu: 1}, labels: {zone: b}}
  jobs:
    - name: client
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              affinity:
                podAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - {labelSelector: {matchLabels: {app: db}}, topologyKey: zone}
    - name: db
      submitAt: 10
      roles:
        - name: w
          replicas: 1
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              nodeSelector: {zone: b}
expect:
  start: {client: 10}
  nodes: {client: [b-1]}
