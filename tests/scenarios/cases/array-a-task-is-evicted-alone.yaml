about: A higher priority takes the room of one task.
scenario:
  nodes:
  - {name: n, count: 2, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: s, array: {indexes: 0-2, maxRunning: 2}, runtime: 100, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: high, priority: 1, submitAt: 5, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  evicted: {s*: 1}
  start: {high: 5, 's[[]2]': 100}
