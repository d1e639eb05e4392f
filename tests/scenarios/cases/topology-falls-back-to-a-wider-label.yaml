about: >-
  No rack holds the job, and one zone does.
scenario:
  nodes:
    - {name: r1, count: 2, allocatable: {cpu: 1}, labels: {rack: r1, zone: a}}
    - {name: r2, count: 2, allocatable: {cpu: 1}, labels: {rack: r2, zone: b}}
    - {name: r3, count: 1, allocatable: {cpu: 1}, labels: {rack: r3, zone: b}}
  jobs:
    - {name: a, topology: {preferred: [rack, zone]}, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
expect:
  nodes: {a: [r2-0, r2-1, r3-0]}
