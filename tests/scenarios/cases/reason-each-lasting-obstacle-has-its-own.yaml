about: >-
  None of these jobs blocks the last.
scenario:
  config: {backfill: {mode: safe}}
  nodes:
    - {name: n, allocatable: {cpu: 4}}
  queues:
    - {name: a, max: {cpu: 2}}
  jobs:
    - {name: wide, roles: [{name: w, replicas: 1, requests: {cpu: 5}}]}
    - {name: lost, roles: [{name: w, replicas: 1, requests: {cpu: 1}, nodeSelector: {zone: mars}}]}
    - {name: greedy, queue: a, roles: [{name: w, replicas: 3, requests: {cpu: 1}}]}
    - name: claimant
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              resourceClaims: [{name: gpu, resourceClaimName: gpu}]
    - name: mounter
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    - {name: plain, submitAt: 1, roles: [{name: w, replicas: 4, requests: {cpu: 1}}]}
expect:
  start: {plain: 1}
  reason: {wide: TooLarge, lost: NoMatchingNodes, greedy: ExceedsQueueMax, claimant: ClaimNotReady, mounter: VolumeNotReady}
  mentions: {wide: needs 5 cpu, lost: zone=mars}
