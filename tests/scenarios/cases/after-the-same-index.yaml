about: Each task waits for its namesake, and a plain job for the whole array of another run.
scenario:
  nodes:
  - {name: n, count: 4, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: a, runId: old, array: {indexes: 0-1, maxRunning: 1}, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: b, array: {indexes: 0-2}, after: [{name: a, runId: old, when: sameIndex}], runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: c, after: [{name: a, runId: old}], roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {'b[[]0]': 10, 'b[[][12]]': 20, c: 20}
