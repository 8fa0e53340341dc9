# Shortest paths over a graph that two engines share. The command runs beside the coordinator.
jobName: GraphScope SSSP
jobtrainingtype: GraphScopeJob
numWorkers: 2
enabledEngines: gae
vineyardSharedMemory: 1Gi
cmd: |
  printf '%s\n' from,to,length 1,2,7 1,3,9 1,6,14 2,3,10 2,4,15 3,4,11 3,6,2 4,5,6 6,5,9 >/job/roads.csv
  python3 - <<'END'
  import os

  import graphscope

  session = graphscope.session(addr=os.environ["GRAPHSCOPE_ADDRESS"])
  graph = session.g().add_edges("/job/roads.csv", label="road")
  paths = graphscope.sssp(graph, src=1, weight="length")
  table = paths.to_dataframe({"town": "v.id", "distance": "r"}).sort_values("town")
  print("engines", session.info["engine_hosts"], "distances", table.distance.astype(int).tolist())
  session.close()
  END
