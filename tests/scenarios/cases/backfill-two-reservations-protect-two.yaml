about: >-
  With a reservation of its own, the second blocked job keeps its time.
scenario:
  config: {backfill: {reservations: 2}}
  nodes:
    - {name: x, allocatable: {cpu: 2}, labels: {kind: x}}
    - {name: z, allocatable: {cpu: 2}, labels: {kind: z}}
  jobs:
    - {name: x-old, runtime: 100, timeLimitSeconds: 100, roles: [{name: w, replicas: 2, requests: {cpu: 1}, nodeSelector: {kind: x}}]}
    - {name: z-old, runtime: 50, timeLimitSeconds: 50, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {kind: z}}]}
    - {name: x-head, submitAt: 1, roles: [{name: w, replicas: 2, requests: {cpu: 1}, nodeSelector: {kind: x}}]}
    - {name: z-head, submitAt: 2, runtime: 10, timeLimitSeconds: 10, roles: [{name: w, replicas: 2, requests: {cpu: 1}, nodeSelector: {kind: z}}]}
    - {name: z-long, submitAt: 3, runtime: 500, timeLimitSeconds: 500, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {kind: z}}]}
expect:
  start: {z-head: 50, z-long: 60, x-head: 100}
