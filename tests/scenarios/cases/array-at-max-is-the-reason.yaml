about: The tasks behind maxRunning say so.
scenario:
  nodes:
  - {name: n, count: 2, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: s, array: {indexes: 0-2, maxRunning: 1}, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  reason: {'s[[][12]]': ArrayAtMax}
