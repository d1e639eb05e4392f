about: An array keeps to maxRunning, and its waiting tasks block nobody.
scenario:
  nodes:
  - {name: n, count: 3, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: s, array: {indexes: '0-8:2', maxRunning: 2}, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: other, submitAt: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {'s[[][02]]': 0, 's[[][46]]': 10, 's[[]8]': 20, other: 1}
