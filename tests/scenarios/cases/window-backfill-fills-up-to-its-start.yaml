about: A job that ends by the start runs there. A longer one waits for the end.
scenario:
  nodes:
  - {name: a, allocatable: {nvidia.com/gpu: 8}, labels: {rack: a}}
  windows:
  - {name: repair, nodeSelector: {rack: a}, start: 100, end: 200}
  jobs:
  - {name: long, timeLimitSeconds: 101, runtime: 101, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: short, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {short: 0, long: 200}
