about: >-
  Jobs wait for those that they depend on, in any order of arrival, and fail with them.
scenario:
  nodes:
    - {name: n, allocatable: {cpu: 8}}
  jobs:
    - {name: second, runtime: 10, dependsOn: [first], roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: first, submitAt: 5, runtime: 10, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: bad, timeLimitSeconds: 7, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: after-bad, dependsOn: [bad], roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: after-that, dependsOn: [after-bad], roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - {name: orphan, dependsOn: [absent], roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {second: 15, after-*: never, orphan: never}
  reason: {after-*: DependencyFailed, orphan: Dependency}
