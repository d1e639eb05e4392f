about: Ann's large job is a head for her later jobs, and not for Bob's.
scenario:
  nodes:
  - {name: n, count: 4, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: default, perUser: {max: {nvidia.com/gpu: 16}}}
  jobs:
  - {name: one, user: ann, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: two, user: ann, submitAt: 1, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
  - {name: long, user: ann, submitAt: 2, timeLimitSeconds: 500, runtime: 500, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: short, user: ann, submitAt: 3, timeLimitSeconds: 50, runtime: 50, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob, user: bob, submitAt: 4, timeLimitSeconds: 500, runtime: 500, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {two: 100, long: 200, short: 3, bob: 4}
