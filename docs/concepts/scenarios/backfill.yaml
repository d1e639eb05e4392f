# A large job waits, and two small ones try to pass it. See ../policy.md.
config: {backfill: {mode: drain}}
nodes:
  - {name: gpu, count: 4, allocatable: {nvidia.com/gpu: 8}}
queues:
  - {name: vision, min: {nvidia.com/gpu: 16}}
  - {name: speech, min: {nvidia.com/gpu: 16}}
jobs:
  - {name: prep, queue: vision, submitAt: 0, runtime: 14400, timeLimitSeconds: 14400,
     roles: [{name: worker, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
  - {name: train, queue: vision, submitAt: 3600, runtime: 7200, timeLimitSeconds: 7200,
     roles: [{name: worker, replicas: 4, requests: {nvidia.com/gpu: 8}}]}
  - {name: long, queue: vision, submitAt: 7200, runtime: 10800, timeLimitSeconds: 10800,
     roles: [{name: worker, replicas: 1, requests: {nvidia.com/gpu: 8}}]}
  - {name: short, queue: vision, submitAt: 7200, runtime: 3600, timeLimitSeconds: 3600,
     roles: [{name: worker, replicas: 1, requests: {nvidia.com/gpu: 8}}]}
