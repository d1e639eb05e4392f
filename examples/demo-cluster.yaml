# The sandbox's default cluster: 32 GPUs that two teams share, and two nodes without GPUs.
nodes:
  - name: gpu
    count: 4
    allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
    labels: {node.kubernetes.io/instance-type: gpu-8x}
  - name: cpu
    count: 2
    allocatable: {cpu: 32, memory: 128Gi}
    labels: {node.kubernetes.io/instance-type: cpu-32x}
queues:
  - {name: vision, min: {nvidia.com/gpu: 16}}
  - {name: speech, min: {nvidia.com/gpu: 16}}
