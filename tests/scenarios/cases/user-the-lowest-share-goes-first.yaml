about: Bob's later jobs take turns with Ann's.
scenario:
  config: {fairShare: {users: true}}
  nodes:
  - {name: n, count: 4, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: ann-0, user: ann, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: ann-1, user: ann, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: ann-2, user: ann, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: ann-3, user: ann, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob-0, user: bob, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob-1, user: bob, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob-2, user: bob, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: bob-3, user: bob, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  runningAt: {0: {ann-*: 2, bob-*: 2}}
