about: >-
  Cores and GPUs each let two pods in, and only the GPUs are too few in total. A surplus pod that
  cannot fit beside its own job says so too.
scenario:
  nodes:
    - {name: n, count: 2, allocatable: {cpu: 64, nvidia.com/gpu: 8}}
  jobs:
    - {name: wide, roles: [{name: w, replicas: 3, requests: {cpu: 40, nvidia.com/gpu: 8}}]}
    - {name: elastic, minAvailable: 1, roles: [{name: w, replicas: 3, requests: {cpu: 64}}]}
expect:
  mentions: {wide: 'needs 24 nvidia.com/gpu (3 x 8); only 16 free', elastic: 'needs 64 cpu; only 0 free'}
