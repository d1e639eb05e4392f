about: It runs again behind those that wait, until its requeues are spent.
scenario:
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: long, timeLimitSeconds: 100, onTimeLimit: requeue, maxRequeues: 2, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: next, submitAt: 5, timeLimitSeconds: 10, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {next: 100}
  finish: {long: 310}
  reason: {long: TimeLimit}
