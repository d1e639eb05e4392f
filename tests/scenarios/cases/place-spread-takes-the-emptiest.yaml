about: >-
  Each pod goes to the node that is emptiest after those before it.
scenario:
  config: {placement: spread}
  nodes:
    - {name: n, count: 3, allocatable: {cpu: 4}}
  jobs:
    - {name: a, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: b, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  nodes: {a: [n-0, n-1], b: [n-2]}
