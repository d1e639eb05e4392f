about: Size times limit decides, until a job has waited too long.
scenario:
  config: {order: {by: smallest, overdueSeconds: 125}}
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: first, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: endless, submitAt: 1, runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: large, submitAt: 2, timeLimitSeconds: 50, runtime: 50, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: small, submitAt: 3, timeLimitSeconds: 30, runtime: 30, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: tiny, submitAt: 120, timeLimitSeconds: 1, runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {small: 100, endless: 130, large: 131, tiny: 181}
