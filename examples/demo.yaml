# The tour that `phalanx demo` gives, on demo-cluster.yaml. Each step sends its commands to Kafka, waits
# until its `until` holds, and prints its queries.

- say: >-
    The cluster has 32 GPUs, and the queues vision and speech are each guaranteed 16. Speech submits an
    elastic job of 2 to 4 workers. Vision is idle, so the job borrows its half.
  send:
    - submit:
        name: transcribe
        queue: speech
        minAvailable: 2
        roles:
          - {name: worker, replicas: 4, image: busybox, command: [sleep, "10"], requests: {nvidia.com/gpu: 8}}
  until: select count(started_at) >= 4 from phalanx.pods where job = 'transcribe'
  show:
    - select name, queue, state, min_available, replicas, running from phalanx.jobs
    - select name, min, used, pending from phalanx.queues where resource = 'nvidia.com/gpu' order by name

- say: >-
    Vision submits a gang: a launcher and two workers. It gets its guarantee back, and speech loses only
    the workers above its minimum.
  send:
    - submit:
        name: resnet
        queue: vision
        roles:
          - {name: launcher, image: busybox, command: [sleep, "5"], requests: {cpu: 2}}
          - {name: worker, replicas: 2, image: busybox, command: [sleep, "5"], requests: {nvidia.com/gpu: 8}}
  until: select count(started_at) >= 3 from phalanx.pods where job = 'resnet'
  show:
    - select job, role, index, node, state from phalanx.pods order by job, role, index, started_at
    - select job, pod, ground, for_job from phalanx.preemptions order by pod

- say: >-
    A gang that needs every GPU waits and holds nothing. So does one that can never fit. A message with a
    mistake is rejected. Each says why.
  send:
    - submit:
        name: pretrain
        queue: vision
        roles:
          - {name: worker, replicas: 4, image: busybox, command: [sleep, "2"], requests: {nvidia.com/gpu: 8}}
    - submit:
        name: too-large
        queue: vision
        roles:
          - {name: worker, replicas: 5, image: busybox, requests: {nvidia.com/gpu: 8}}
    - submit:
        name: typo
        roles:
          - {name: worker, image: busybox, requests: {memory: 16GB}}
  until: >-
    select exists (select from phalanx.pending_jobs where name = 'too-large' and reason = 'TooLarge')
    and exists (select from phalanx.jobs where name = 'pretrain' and (state <> 'pending' or reason <> ''))
    and exists (select from phalanx.rejections)
  show:
    - select name, position, reason, message from phalanx.pending_jobs order by position
    - select name, reason, message from phalanx.rejections

- say: The job that cannot fit is cancelled, and the others run to their end.
  send:
    - cancel: {name: too-large}
  until: >-
    select count(*) filter (where state = 'succeeded') = 3 and count(*) filter (where state = 'cancelled') = 1
    from phalanx.jobs
  show:
    - >-
      select name, state, (started_at - submitted_at)::interval(0) as waited,
      (finished_at - started_at)::interval(0) as ran from phalanx.jobs order by job_id
    - >-
      select queue, round(sum(resource_seconds)) as gpu_seconds from phalanx.usage
      where resource = 'nvidia.com/gpu' group by queue order by queue
