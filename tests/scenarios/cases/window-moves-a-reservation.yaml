about: The head cannot end before the window, so a job may run until after it.
scenario:
  nodes:
  - {name: a, allocatable: {nvidia.com/gpu: 8}, labels: {rack: a}}
  - {name: b, allocatable: {nvidia.com/gpu: 8}, labels: {rack: b}}
  windows:
  - {name: repair, nodeSelector: {rack: a}, start: 100, end: 200}
  jobs:
  - {name: first, timeLimitSeconds: 50, runtime: 50, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: head, submitAt: 1, timeLimitSeconds: 100, runtime: 100, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
  - {name: filler, submitAt: 50, timeLimitSeconds: 150, runtime: 150, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: late, submitAt: 51, timeLimitSeconds: 500, runtime: 500, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {filler: 50, head: 200, late: 300}
