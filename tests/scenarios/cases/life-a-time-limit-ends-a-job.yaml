about: >-
  The job fails at its limit and frees its room.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 1}}
  jobs:
    - {name: slow, runtime: 100, timeLimitSeconds: 30, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: next, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {next: 30}
  state: {slow: failed}
  reason: {slow: TimeLimit}
