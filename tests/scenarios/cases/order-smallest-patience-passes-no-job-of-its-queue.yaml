about: A head that is out of patience still lets a smaller job go first.
scenario:
  config: {order: {by: smallest}, backfill: {patienceSeconds: 10}}
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: first, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: large, submitAt: 1, timeLimitSeconds: 50, runtime: 50, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: small, submitAt: 60, timeLimitSeconds: 30, runtime: 30, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {small: 100, large: 130}
