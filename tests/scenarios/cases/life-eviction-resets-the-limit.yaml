about: >-
  A job that was evicted whole has its full limit again.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: low, runtime: 50, timeLimitSeconds: 55, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 40, runtime: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  evicted: {low: 1}
  finish: {low: 100}
  state: {low: succeeded}
