about: >-
  The head lacks whole nodes, and the small job says whom it would delay.
scenario:
  config: {backfill: {mode: safe}}
  nodes:
    - {name: n, count: 2, allocatable: {cpu: 4}}
  jobs:
    - {name: old, roles: [{name: w, replicas: 2, requests: {cpu: 3}}]}
    - {name: head, submitAt: 1, roles: [{name: w, replicas: 1, requests: {cpu: 2}}]}
    - {name: small, submitAt: 2, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
expect:
  reason: {head: InsufficientResources, small: Reserved}
  mentions: {head: '2 free, but in pieces of at most 1', small: default/head}
