about: >-
  Queue b can give two pods. The two youngest are on different nodes and would not help.
scenario:
  nodes:
    - {name: x, allocatable: {cpu: 2}, labels: {side: x}}
    - {name: z, allocatable: {cpu: 2}, labels: {side: z}}
  queues:
    - {name: a, min: {cpu: 2}}
    - {name: b, min: {cpu: 2}}
  jobs:
    - {name: b-x0, queue: b, submitAt: 0, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {side: x}}]}
    - {name: b-z0, queue: b, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {side: z}}]}
    - {name: b-z1, queue: b, submitAt: 2, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {side: z}}]}
    - {name: b-x1, queue: b, submitAt: 3, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {side: x}}]}
    - {name: claim, queue: a, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 2}}]}
expect:
  start: {claim: 10}
  evicted: {'b-z?': 2}
