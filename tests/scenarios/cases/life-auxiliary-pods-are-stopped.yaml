about: >-
  The job succeeds with its worker. Its second server, which started late, is stopped then.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 3}}
  jobs:
    - {name: old, runtime: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: ps, minAvailable: 2, runtime: 20, roles: [{name: w, minAvailable: 1, requests: {cpu: 1}}, {name: server, replicas: 2, auxiliary: true, requests: {cpu: 1}}]}
expect:
  finish: {ps: 20}
  runningAt: {5: {ps: 3}, 20: {ps: 0}}
