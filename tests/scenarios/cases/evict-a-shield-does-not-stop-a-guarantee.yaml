about: >-
  minRuntimeSeconds holds off priority and fairShare only.
scenario:
  config: {preemption: {minRuntimeSeconds: 60}}
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  queues:
    - {name: a, min: {cpu: 1}}
    - {name: b}
  jobs:
    - {name: borrower, queue: b, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: owner, queue: a, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {owner: 10}
  evicted: {borrower: 1}
  grounds: {borrower: [guarantee]}
