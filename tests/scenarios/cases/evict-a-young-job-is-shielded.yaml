about: >-
  The eviction waits until the victim has run for minRuntimeSeconds.
scenario:
  config: {preemption: {minRuntimeSeconds: 60}}
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: low, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {high: 60}
  evicted: {low: 1}
