about: >-
  Packing would put the long job on the node that the head will need. It goes to the other.
scenario:
  nodes:
    - {name: large, allocatable: {cpu: 4}}
    - {name: small, allocatable: {cpu: 3}}
  jobs:
    - {name: old, runtime: 50, timeLimitSeconds: 50, roles: [{name: w, replicas: 1, requests: {cpu: 2}, nodeSelector: {kubernetes.io/hostname: large}}]}
    - {name: head, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 4}}]}
    - {name: long, submitAt: 2, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {long: 2, head: 50}
  nodes: {long: [small]}
