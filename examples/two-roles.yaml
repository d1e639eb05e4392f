# A launcher and three 8-GPU workers, which start together or not at all.
name: train
queue: vision
timeLimitSeconds: 600
roles:
  - name: launcher
    image: busybox
    command: [sleep, 3]
    requests: {cpu: 2, memory: 4Gi}
  - name: worker
    replicas: 3
    image: busybox
    command: [sleep, 3]
    requests: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}
