about: >-
  A job that must not preempt waits at the front of its queue.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: low, runtime: 50, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: polite, priority: 9, submitAt: 1, preemptionPolicy: Never, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {polite: 50}
