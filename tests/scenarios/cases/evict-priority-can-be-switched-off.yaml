about: >-
  Without the priority ground the urgent job waits.
scenario:
  config: {preemption: {enabled: false}}
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: low, runtime: 50, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {high: 50}
