about: >-
  The first role fits nowhere, so the minimum of two is made of the second.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 2}}
  jobs:
    - {name: a, minAvailable: 2, roles: [{name: big, replicas: 2, requests: {cpu: 9}}, {name: small, replicas: 2, requests: {cpu: 1}}]}
expect:
  runningAt: {0: {a: 2}}
