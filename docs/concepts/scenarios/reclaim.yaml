# One team fills the cluster, and the other takes its guarantee back. See ../policy.md.
nodes:
  - {name: gpu, count: 4, allocatable: {nvidia.com/gpu: 8}}
queues:
  - {name: vision, min: {nvidia.com/gpu: 16}}
  - {name: speech, min: {nvidia.com/gpu: 16}}
jobs:
  - {name: sweep, queue: vision, submitAt: 0, runtime: 14400, minAvailable: 1,
     roles: [{name: worker, replicas: 4, requests: {nvidia.com/gpu: 8}}]}
  - {name: voice, queue: speech, submitAt: 3600, runtime: 7200,
     roles: [{name: worker, replicas: 2, requests: {nvidia.com/gpu: 8}}]}
