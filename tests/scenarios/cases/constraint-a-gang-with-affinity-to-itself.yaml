about: >-
  The first pod may go anywhere, but only one zone holds all three.
scenario:
  nodes:
    - {name: a, count: 2, allocatable: {cpu: 1}, labels: {zone: a}}
    - {name: b, count: 3, allocatable: {cpu: 1}, labels: {zone: b}}
  jobs:
    - name: gang
      roles:
        - name: w
          replicas: 3
          template:
            metadata: {labels: {app: gang}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              affinity:
                podAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - {labelSelector: {matchLabels: {app: gang}}, topologyKey: zone}
expect:
  nodes: {gang: [b-0, b-1, b-2]}
