about: >-
  The evicted job restarts before one that was submitted after it.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: low, runtime: 20, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: later, submitAt: 1, runtime: 20, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 5, runtime: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  evicted: {low: 1}
  start: {later: 35}
