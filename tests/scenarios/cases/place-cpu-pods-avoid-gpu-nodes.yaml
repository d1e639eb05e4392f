about: >-
  A pod that needs no device leaves device nodes for last.
scenario:
  nodes:
    - {name: gpu, allocatable: {cpu: 4, nvidia.com/gpu: 8}}
    - {name: cpu, allocatable: {cpu: 8}}
  jobs:
    - {name: a, roles: [{name: w, replicas: 9, requests: {cpu: 1}}]}
expect:
  nodes: {a: [cpu, cpu, cpu, cpu, cpu, cpu, cpu, cpu, gpu]}
