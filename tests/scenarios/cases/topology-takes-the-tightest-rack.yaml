about: >-
  The large racks stay whole.
scenario:
  nodes:
    - {name: r1, count: 4, allocatable: {cpu: 1}, labels: {rack: r1}}
    - {name: r2, count: 2, allocatable: {cpu: 1}, labels: {rack: r2}}
    - {name: r3, count: 3, allocatable: {cpu: 1}, labels: {rack: r3}}
  jobs:
    - {name: a, topology: {required: rack}, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
expect:
  nodes: {a: [r2-0, r2-1]}
