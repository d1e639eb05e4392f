about: >-
  The victim has no min of its own, and is safe inside that of its parent.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 2}}
  queues:
    - {name: org, min: {cpu: 2}}
    - {name: child, parent: org}
    - {name: other, min: {cpu: 1}}
  jobs:
    - {name: inside, queue: child, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: rival, queue: other, submitAt: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {rival: never}
