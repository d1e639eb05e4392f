about: No later job passes the tasks that the engine does not know of yet.
scenario:
  nodes:
  - {name: n, count: 5, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: s, array: {indexes: 1-80}, timeLimitSeconds: 10, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 1}}]}
  - {name: late, timeLimitSeconds: 10, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 1}}]}
expect:
  runningAt: {0: {s*: 40}, 10: {s*: 40}}
  start: {late: 20}
