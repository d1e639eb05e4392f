about: An elastic job loses only its pod there, and a fixed gang all.
scenario:
  config: {windows: {leadSeconds: 0}}
  nodes:
  - {name: a, allocatable: {nvidia.com/gpu: 8}, labels: {rack: a}}
  - {name: b, allocatable: {nvidia.com/gpu: 8}, labels: {rack: b}}
  windows:
  - {name: repair, nodeSelector: {rack: a}, start: 100, end: 200}
  jobs:
  - {name: elastic, minAvailable: 1, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 5}}]}
  - {name: fixed, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 3}}]}
expect:
  evicted: {elastic: 1, fixed: 2}
  runningAt: {100: {elastic: 1, fixed: 0}, 200: {elastic: 2, fixed: 2}}
