about: A job with no limit starts until leadSeconds before, if it is preemptible.
scenario:
  config: {windows: {leadSeconds: 50}}
  nodes:
  - {name: a, allocatable: {nvidia.com/gpu: 8}, labels: {rack: a}}
  windows:
  - {name: repair, nodeSelector: {rack: a}, start: 100, end: 200}
  jobs:
  - {name: early, runtime: 500, roles: [{name: w, requests: {nvidia.com/gpu: 2}}]}
  - {name: pinned, preemptible: false, roles: [{name: w, requests: {nvidia.com/gpu: 2}}]}
  - {name: late, submitAt: 60, roles: [{name: w, requests: {nvidia.com/gpu: 2}}]}
expect:
  start: {early: 0, pinned: 200, late: 200}
  evicted: {early: 1}
  grounds: {early: [window]}
  finish: {early: 700}
