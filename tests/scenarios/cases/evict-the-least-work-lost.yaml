about: >-
  Of two equal jobs the younger goes.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 2}}
  jobs:
    - {name: old, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: young, submitAt: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  evicted: {young: 1}
