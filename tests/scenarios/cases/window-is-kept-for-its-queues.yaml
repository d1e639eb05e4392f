about: No guarantee, toleration or reservation of another queue opens it.
scenario:
  nodes:
  - {name: a, allocatable: {nvidia.com/gpu: 8}, labels: {rack: a}}
  - {name: b, allocatable: {nvidia.com/gpu: 8}, labels: {rack: b}}
  queues:
  - {name: sales}
  - {name: lab, min: {nvidia.com/gpu: 16}}
  windows:
  - {name: demo, nodeSelector: {rack: a}, start: 100, end: 200, queues: [sales]}
  jobs:
  - {name: big, queue: lab, submitAt: 110, timeLimitSeconds: 10, runtime: 10, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
  - {name: demo, queue: sales, submitAt: 120, runtime: 50, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {demo: 120, big: 200}
  nodes: {demo: [a]}
