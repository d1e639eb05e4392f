about: >-
  The victim could outrank another job at once. It may not until the first arrival after its cooldown.
scenario:
  config: {reclaim: {cooldownSeconds: 100}}
  nodes:
    - {name: x, allocatable: {cpu: 1}, labels: {side: x}}
    - {name: z, allocatable: {cpu: 1}}
  queues:
    - {name: a, min: {cpu: 1}}
    - {name: b}
  jobs:
    - {name: victim, queue: b, priority: 5, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: low, queue: b, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: claim, queue: a, submitAt: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {side: x}}]}
    - {name: early, submitAt: 50, roles: [{name: w, replicas: 1, requests: {cpu: 9}}]}
    - {name: late, submitAt: 200, roles: [{name: w, replicas: 1, requests: {cpu: 9}}]}
expect:
  evicted: {victim: 1, low: 1}
  runningAt: {199: {victim: 0}, 200: {victim: 1}}
