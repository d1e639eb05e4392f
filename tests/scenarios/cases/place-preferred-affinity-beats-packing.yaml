about: >-
  The preferred node wins, although the other one is fuller.
scenario:
  nodes:
    - {name: x, allocatable: {cpu: 4}}
    - {name: z, allocatable: {cpu: 4}, labels: {disk: ssd}}
  jobs:
    - {name: first, roles: [{name: w, replicas: 1, requests: {cpu: 1}}]}
    - name: picky
      submitAt: 1
      roles:
        - name: w
          replicas: 1
          template:
            spec:
              containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
              affinity:
                nodeAffinity:
                  preferredDuringSchedulingIgnoredDuringExecution:
                    - {weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}
expect:
  nodes: {first: [x], picky: [z]}
