about: A clean-up runs after a failure, and what can no longer hold fails.
scenario:
  nodes:
  - {name: n, count: 4, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: a, timeLimitSeconds: 10, submitAt: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: started, after: [{name: a, when: started}], runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: failed, after: [{name: a, when: failed}], runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: ended, after: [{name: a, when: ended}], runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: succeeded, after: [{name: a, when: succeeded}], runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: if-failed, after: [{name: ended, when: failed}], roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {started: 1, failed: 11, ended: 11, succeeded: never}
  reason: {succeeded: DependencyFailed, if-failed: DependencyFailed}
