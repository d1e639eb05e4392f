about: Only what a job really used is spent. A month renews on its first.
scenario:
  nodes:
  - {name: n, count: 2, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: default, budget: {resourceHours: {nvidia.com/gpu: 16}}}
  jobs:
  - {name: first, timeLimitSeconds: 7200, runtime: 3600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: second, timeLimitSeconds: 3600, runtime: 3600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: third, timeLimitSeconds: 7200, runtime: 7200, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: fourth, timeLimitSeconds: 1, runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {second: 3600, third: 2678400, fourth: 5097600}
