about: >-
  Queue b always has the lower share, and passes the head until its patience runs out.
scenario:
  config: {reclaim: {enabled: false}, backfill: {mode: safe, patienceSeconds: 100}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  queues:
    - {name: a}
    - {name: b}
  jobs:
    - {name: service, queue: a, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: b-0, queue: b, runtime: 40, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: big, queue: a, submitAt: 1, runtime: 10, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: b-1, queue: b, submitAt: 2, runtime: 40, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: b-2, queue: b, submitAt: 2, runtime: 40, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: b-3, queue: b, submitAt: 2, runtime: 40, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
expect:
  start: {b-1: 40, b-2: 80, big: 120, b-3: 130}
