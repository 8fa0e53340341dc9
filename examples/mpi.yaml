# An all-reduce over two workers. The ps runs mpirun, which starts the ranks over ssh.
jobName: MPI all-reduce
jobtrainingtype: PSDistJob
image: lab.invalid/mpi:1
numpsworker: 2
resourcegpu: 1
cmd: |
  cat >/job/allreduce.py <<'END'
  from mpi4py import MPI

  world = MPI.COMM_WORLD
  total = world.allreduce(world.rank + 1)
  hosts = world.gather(MPI.Get_processor_name())
  if world.rank == 0:
      print(f"{world.size} ranks on {len(set(hosts))} hosts: sum {total}")
  END
  mpirun --hostfile /job/hostfile --bind-to none python3 /job/allreduce.py
