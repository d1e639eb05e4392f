about: >-
  The second head runs from 150, after the first. A job that ends by then is harmless to both; a
  longer one is not.
scenario:
  config: {backfill: {reservations: 2}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  jobs:
    - {name: old, runtime: 100, timeLimitSeconds: 100, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: first, submitAt: 1, runtime: 50, timeLimitSeconds: 50, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: second, submitAt: 2, runtime: 10, timeLimitSeconds: 10, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: long, submitAt: 3, runtime: 200, timeLimitSeconds: 200, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: brief, submitAt: 4, runtime: 140, timeLimitSeconds: 140, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {first: 100, second: 150, brief: 4, long: 160}
