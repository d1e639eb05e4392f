about: >-
  At equal shares the older job goes first.
scenario:
  config: {reclaim: {enabled: false}}
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  queues:
    - {name: a}
    - {name: b}
  jobs:
    - {name: hog, queue: a, runtime: 1000, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: again, queue: a, submitAt: 1, runtime: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: new, queue: b, submitAt: 2, runtime: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {again: 1000, new: 1010}
