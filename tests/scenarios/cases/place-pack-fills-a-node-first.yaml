about: >-
  Pods go to the fullest node that has room.
scenario:
  nodes:
    - {name: n, count: 3, allocatable: {cpu: 4}}
  jobs:
    - {name: a, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: b, submitAt: 1, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
expect:
  nodes: {a: [n-0, n-0], b: [n-0, n-0]}
