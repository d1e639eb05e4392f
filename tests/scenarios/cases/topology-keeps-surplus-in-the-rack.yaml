about: >-
  Other racks are idle, and the surplus pods wait.
scenario:
  nodes:
    - {name: r1, count: 4, allocatable: {cpu: 1}, labels: {rack: r1}}
    - {name: r2, count: 2, allocatable: {cpu: 1}, labels: {rack: r2}}
    - {name: r3, count: 3, allocatable: {cpu: 1}, labels: {rack: r3}}
  jobs:
    - {name: a, minAvailable: 4, topology: {required: rack}, roles: [{name: w, replicas: 6, requests: {cpu: 1}}]}
expect:
  runningAt: {0: {a: 4}}
  mentions: {a: its rack has room for 0}
