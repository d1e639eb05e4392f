about: >-
  A terminating gang frees enough for the second urgent job too.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 5}}
  jobs:
    - {name: gang, terminationSeconds: 30, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: small, priority: 1, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: first, priority: 9, submitAt: 10, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: second, priority: 9, submitAt: 15, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {first: 40, second: 40}
  evicted: {gang: 4}
