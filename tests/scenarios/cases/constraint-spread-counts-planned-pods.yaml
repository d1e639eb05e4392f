about: >-
  With one core in zone a, a skew of one allows three pods and not four.
scenario:
  nodes:
    - {name: a, allocatable: {cpu: 1}, labels: {zone: a}}
    - {name: b, allocatable: {cpu: 8}, labels: {zone: b}}
  jobs:
    - name: four
      roles:
        - name: w
          replicas: 4
          template:
            metadata: {labels: {app: four}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              topologySpreadConstraints:
                - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: four}}}
    - name: three
      submitAt: 1
      roles:
        - name: w
          replicas: 3
          template:
            metadata: {labels: {app: three}}
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              topologySpreadConstraints:
                - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: three}}}
expect:
  start: {four: never}
  nodes: {three: [a, b, b]}
  mentions: {four: topology spread on zone}
