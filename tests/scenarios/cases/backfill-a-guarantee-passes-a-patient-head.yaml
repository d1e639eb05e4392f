about: >-
  No reservation holds back a guaranteed unit of another queue.
scenario:
  config: {backfill: {mode: safe, patienceSeconds: 10}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  queues:
    - {name: a}
    - {name: b, min: {cpu: 1}}
  jobs:
    - {name: old, queue: a, runtime: 100, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: big, queue: a, submitAt: 1, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: owed, queue: b, submitAt: 50, runtime: 500, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {owed: 50, big: 550}
