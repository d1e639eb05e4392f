about: >-
  At equal priority a surplus pod goes, although it has run longer.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 3}}
  jobs:
    - {name: elastic, minAvailable: 1, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: whole, submitAt: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  evicted: {elastic: 1}
  grounds: {elastic: [priority]}
