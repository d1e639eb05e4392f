# Two pods that train one model together. Add `minAvailable` to make the gang elastic.
name: ddp
framework: pytorch
timeLimitSeconds: 900
roles:
  - name: worker
    replicas: 2
    image: pytorch/pytorch
    requests: {cpu: 1, memory: 1Gi}
    command:
      - torchrun
      - --no-python
      - python
      - -c
      - |
        import os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank, size = dist.get_rank(), dist.get_world_size()
        torch.manual_seed(rank)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
        for step in range(30):
            optimizer.zero_grad()
            (model(torch.ones(1)) - rank).square().backward()
            optimizer.step()
        # Each process pulls the weight toward its own rank, so only shared gradients lead to the mean.
        weight = model.module.weight.item()
        print(f"pod {os.environ['PHALANX_INDEX']}: rank {rank} of {size}, weight {weight:.3f}", flush=True)
        assert size > 1 and abs(weight - (size - 1) / 2) < 0.001
        dist.destroy_process_group()
