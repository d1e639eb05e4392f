about: >-
  The queue that had the pool yields to one that had none, although its job is older.
scenario:
  config: {reclaim: {enabled: false}, fairShare: {halfLifeSeconds: 500}}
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
  start: {new: 1000, again: 1010}
