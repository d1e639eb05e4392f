about: A parent's caps count a user's jobs in all its leaves. Jobs with no user are one user's.
scenario:
  nodes:
  - {name: n, count: 4, allocatable: {nvidia.com/gpu: 8}}
  queues:
  - {name: lab, perUser: {max: {nvidia.com/gpu: 12}, maxRunningJobs: 2}}
  - {name: a, parent: lab}
  - {name: b, parent: lab}
  jobs:
  - {name: x1, queue: a, roles: [{name: w, requests: {nvidia.com/gpu: 1}}]}
  - {name: x2, queue: b, roles: [{name: w, requests: {nvidia.com/gpu: 1}}]}
  - {name: x3, queue: b, submitAt: 1, roles: [{name: w, requests: {nvidia.com/gpu: 1}}]}
  - {name: ann1, user: ann, queue: a, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: ann2, user: ann, queue: b, submitAt: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: vast, user: bob, queue: a, roles: [{name: w, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
expect:
  reason: {x3: UserAtMax, ann2: UserAtMax, vast: ExceedsQueueMax}
  mentions: {ann2: '"ann"'}
