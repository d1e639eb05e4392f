about: >-
  No rack holds six pods. The largest and the tightest for the rest do.
scenario:
  nodes:
    - {name: r1, count: 4, allocatable: {cpu: 1}, labels: {rack: r1}}
    - {name: r2, count: 2, allocatable: {cpu: 1}, labels: {rack: r2}}
    - {name: r3, count: 3, allocatable: {cpu: 1}, labels: {rack: r3}}
  jobs:
    - {name: a, topology: {preferred: [rack]}, roles: [{name: w, replicas: 6, requests: {cpu: 1}}]}
expect:
  nodes: {a: [r1-0, r1-1, r1-2, r1-3, r2-0, r2-1]}
