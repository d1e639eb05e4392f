about: A job that may overspend waits for an early end or the renewal, and blocks nobody.
scenario:
  nodes:
  - {name: n, count: 3, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: lab, budget: {resourceHours: {nvidia.com/gpu: 80}, period: day}}
  - {name: a, parent: lab}
  jobs:
  - {name: first, queue: a, timeLimitSeconds: 21600, runtime: 3600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: second, queue: a, timeLimitSeconds: 21600, runtime: 21600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: small, queue: a, timeLimitSeconds: 10800, runtime: 10800, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: third, queue: a, submitAt: 10, timeLimitSeconds: 3600, runtime: 3600, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {first: 0, small: 0, third: 10, second: 86400}
