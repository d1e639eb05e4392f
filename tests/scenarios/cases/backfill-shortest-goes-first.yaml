about: >-
  The candidate with the shortest limit takes the free core, and the head keeps its time.
scenario:
  config: {backfill: {order: shortest}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  jobs:
    - {name: old, runtime: 100, timeLimitSeconds: 100, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: blocker, runtime: 10, timeLimitSeconds: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: head, submitAt: 1, runtime: 10, timeLimitSeconds: 10, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: longer, submitAt: 2, runtime: 50, timeLimitSeconds: 50, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: shorter, submitAt: 3, runtime: 20, timeLimitSeconds: 20, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {shorter: 10, longer: 30, head: 100}
