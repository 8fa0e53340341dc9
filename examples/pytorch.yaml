# Data-parallel training on CPUs. torchrun finds the other workers by itself.
jobName: PyTorch DDP
jobtrainingtype: PSDistJob
launchStyle: torchrun
image: pytorch/pytorch
numpsworker: 2
cmd: |
  cat >/tmp/train.py <<'END'
  import torch
  import torch.distributed as dist

  dist.init_process_group("gloo")
  torch.manual_seed(dist.get_rank())
  inputs = torch.randn(256, 4)
  targets = inputs @ torch.tensor([[1.0], [-2.0], [3.0], [0.5]])
  model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  for step in range(31):
      optimizer.zero_grad()
      loss = torch.nn.functional.mse_loss(model(inputs), targets)
      loss.backward()
      optimizer.step()
      if step % 10 == 0:
          print(f"step {step} loss {loss.item():.6f}")
  print(f"{dist.get_world_size()} workers, weights {model.module.weight.tolist()}")
  dist.barrier()
  dist.destroy_process_group()
  END
  torchrun /tmp/train.py
