about: With checkpoints it ends in its third run.
scenario:
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: long, timeLimitSeconds: 100, onTimeLimit: requeue, runtime: 250, checkpoints: true, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  finish: {long: 250}
  state: {long: succeeded}
