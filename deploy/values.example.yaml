image: registry.example.com/jobmanager:0.1.0
config:
  clusterId: example
  mysql:
    hostname: mysql.example.com
    username: jobmanager
  storage-mount-path: /dlwsdata
  cluster_nfs: {server: nfs.example.com, path: /data/share}
  job-manager:
    # To take over DLWorkspace's running jobs, use `default`.
    namespace: jobs
