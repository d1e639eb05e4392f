about: >-
  With no guarantee and no fairShare ground, the second queue waits.
scenario:
  config: {reclaim: {fairShare: false}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  queues:
    - {name: a}
    - {name: b}
  jobs:
    - {name: a, queue: a, minAvailable: 1, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: b, queue: b, submitAt: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {b: never}
  reason: {b: InsufficientResources}
