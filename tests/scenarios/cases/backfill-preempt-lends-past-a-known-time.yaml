about: >-
  The long job starts as a loan, and goes at the time that the head was promised.
scenario:
  config: {backfill: {mode: preempt}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  jobs:
    - {name: old, runtime: 50, timeLimitSeconds: 50, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: head, submitAt: 1, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: long, submitAt: 2, timeLimitSeconds: 900, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {long: 2, head: 50}
  evicted: {long: 1}
  grounds: {long: [backfill]}
