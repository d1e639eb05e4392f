about: >-
  The middle job has evicted for its surplus pod. It is not evicted whole until that pod has started,
  or its victim would have gone for nothing.
scenario:
  nodes:
    - {name: x, allocatable: {cpu: 1}, labels: {side: x}}
    - {name: z, allocatable: {cpu: 1}, labels: {side: z}}
  jobs:
    - {name: low, terminationSeconds: 30, roles: [{name: w, requests: {cpu: 1}, nodeSelector: {side: z}}]}
    - {name: mid, priority: 5, submitAt: 1, minAvailable: 1, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: high, priority: 9, submitAt: 10, roles: [{name: w, requests: {cpu: 1}, nodeSelector: {side: x}}]}
expect:
  start: {high: 31}
  evicted: {low: 1, mid: 1}
