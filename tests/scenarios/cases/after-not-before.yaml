about: A job waits for its time, as seconds or as a date, and blocks nobody meanwhile.
scenario:
  nodes:
  - {name: n, count: 1, allocatable: {nvidia.com/gpu: 8}}
  jobs:
  - {name: a, notBefore: 50, runtime: 1, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: b, notBefore: '2001-01-02T00:00:00Z', roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
  - {name: c, runtime: 10, roles: [{name: w, requests: {nvidia.com/gpu: 8}}]}
expect:
  start: {a: 50, b: 86400, c: 0}
