# One guarantee over two clusters. The gang fits in neither's free room, and takes surplus in the west.
scenario:
  queues: [{name: owner, min: {cpu: 8}}, {name: guest}]
  nodes:
    - {name: n, count: 2, cluster: east, allocatable: {cpu: 2}}
    - {name: n, count: 2, cluster: west, allocatable: {cpu: 2}}
  foreignPods: [{node: n-0, cluster: west, requests: {cpu: 1}}]
  jobs:
    - {name: fixed, queue: guest, runtime: 100, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: elastic, queue: guest, runtime: 100, minAvailable: 1, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: gang, queue: owner, submitAt: 10, runtime: 10, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: wide, queue: owner, submitAt: 10, runtime: 10, roles: [{name: w, replicas: 5, requests: {cpu: 1}}]}
expect:
  start: {fixed: 0, gang: 10, wide: never}
  evicted: {elastic: 2}
  reason: {wide: TooLarge}
