about: It takes its own user's job, since no other frees the cap.
scenario:
  nodes:
  - {name: n, count: 3, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: default, perUser: {max: {nvidia.com/gpu: 8}}}
  jobs:
  - {name: low, user: ann, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob, user: bob, submitAt: 1, priority: -1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: high, user: ann, priority: 1, submitAt: 2, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {high: 2}
  evicted: {low: 1}
