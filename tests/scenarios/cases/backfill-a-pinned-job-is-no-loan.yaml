about: >-
  It could never be evicted from the room of the head, so it waits.
scenario:
  config: {backfill: {mode: preempt}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  jobs:
    - {name: old, runtime: 50, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: head, submitAt: 1, runtime: 10, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: pinned, submitAt: 2, preemptible: false, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {head: 50, pinned: 60}
