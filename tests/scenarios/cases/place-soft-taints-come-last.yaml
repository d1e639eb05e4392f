about: >-
  A PreferNoSchedule node is used only when the others are full.
scenario:
  nodes:
    - {name: shy, allocatable: {cpu: 4}, taints: [{key: k, effect: PreferNoSchedule}]}
    - {name: plain, allocatable: {cpu: 2}}
  jobs:
    - {name: a, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
expect:
  nodes: {a: [plain, plain, shy]}
