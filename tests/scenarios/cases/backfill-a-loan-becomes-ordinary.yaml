about: >-
  The first head starts beside the loan, so the next head cannot call it in.
scenario:
  config: {backfill: {mode: preempt}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  jobs:
    - {name: old, runtime: 50, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
    - {name: head, submitAt: 1, runtime: 10, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - {name: second, submitAt: 2, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
    - {name: loan, submitAt: 3, runtime: 200, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  start: {loan: 3, head: 50, second: 203}
