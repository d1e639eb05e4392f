about: With no limit, or beyond a whole budget.
scenario:
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: default, budget: {resourceHours: {nvidia.com/gpu: 8}, period: week}}
  jobs:
  - {name: endless, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: vast, timeLimitSeconds: 3601, runtime: 3601, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: fits, timeLimitSeconds: 3600, runtime: 3600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  reason: {endless: OverBudget, vast: OverBudget}
  mentions: {endless: no time limit, vast: never}
  start: {fits: 0}
