about: >-
  The newcomer has no constraint of its own, and still keeps out of the zone.
scenario:
  nodes:
    - {name: a, count: 2, allocatable: {cpu: 1}, labels: {zone: a}}
    - {name: b, count: 3, allocatable: {cpu: 1}, labels: {zone: b}}
  jobs:
    - name: shy
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - {labelSelector: {matchLabels: {app: noisy}}, topologyKey: zone}
    - name: noisy
      submitAt: 1
      roles:
        - name: w
          replicas: 1
          template:
            metadata: {labels: {app: noisy}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
expect:
  nodes: {shy: [a-0], noisy: [b-0]}
