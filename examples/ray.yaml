# Tasks on every node of a Ray cluster. The command runs in the head, once both workers have joined.
jobName: Ray roll call
jobtrainingtype: RayJob
image: rayproject/ray:2.61.0-py311
numWorkers: 2
cpurequest: 1
memoryrequest: 2Gi
cmd: |
  python3 - <<'END'
  import os

  import ray
  from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

  @ray.remote(num_cpus=0)
  def report():
      return os.environ["POD_NAME"]

  ray.init()
  nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
  tasks = [report.options(scheduling_strategy=On(node, soft=False)).remote() for node in nodes]
  print("answers from", *sorted(ray.get(tasks)))
  END
