about: >-
  The nodes have room and the queue has none, so a lower priority of that queue goes.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 8}}
  queues:
    - {name: a, max: {cpu: 2}}
    - {name: b}
  jobs:
    - {name: low, queue: a, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: other, queue: b, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, queue: a, priority: 9, submitAt: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {high: 5}
  evicted: {low: 2}
