## Every key of the config. Only clusterId, mysql and storage-mount-path are required, and DLWorkspace's own
## config.yaml loads as it is. A value shown is the default; one behind a single # is an example of a key
## that is otherwise unset. `jobmanager check --config FILE` tests the result.

## The database is called DLWSCluster-<clusterId>. It also marks this manager's Kubernetes objects.
clusterId: example

mysql:
  hostname: mysql.example.com
  port: 3306
  username: jobmanager
  ## JOBMANAGER_MYSQL_PASSWORD overrides this, and passwordFile overrides both.
  # password: change-me
  # passwordFile: /run/secrets/mysql-password
  ## With this, TLS is required, and the server's certificate and name are checked.
  # caFile: /etc/jobmanager/mysql-ca.pem

## The shared storage as the daemon sees it: users' directories are under work/, data sets under storage/,
## saved manifests under jobfiles/. Unless cluster_nfs or storageClaim is set, pods mount this path from
## their node, so all nodes must share it.
storage-mount-path: /dlwsdata

## The same storage as an NFS export, for pods to mount.
# cluster_nfs:
#   server: nfs.example.com
#   path: /data/share

## Mounted in every job. An entry has the keys of a job's `mountpoints` (docs/job-parameters.md), and `vc`
## to give it to one VC only.
# system_mountpoints:
#   - {mountType: nfs, server: nfs.example.com, path: /datasets, mountPath: /datasets, readOnly: true}
#   - {mountType: claim, source: scratch, mountPath: /scratch, vc: vision}

## VCs whose jobs get /job, but no home directory, /work or /data.
# vc_without_shared_storage: [guests]

## Mounts and variables for distributed jobs only. A job's own variables override these.
# infiniband_mounts:
#   - {name: infiniband, hostPath: /dev/infiniband, containerPath: /dev/infiniband}
# distributed_system_envs:
#   NCCL_IB_DISABLE: "0"

## If present, these VCs run only on nodes labelled vc=<name>, and all others on nodes labelled vc=default.
# vc_node_hard_assignment:
#   vision: true

## Whether a job's plugins.blobfuse and plugins.imagePull are used, or ignored.
enable_blobfuse: false
enable_custom_registry_secrets: false
## The directory on each node for blobfuse's cache.
# local_fast_storage: /mnt/local

## The portal's secret, from which each job's DLTS_JOB_TOKEN is derived. Without it, jobs get no token.
## JOBMANAGER_MASTER_TOKEN overrides it.
# master_token: change-me

job-manager:
  ## Where pods are made. It must exist.
  namespace: default
  ## text, or json for one object a line.
  logFormat: text
  ## false is for maintenance: no job starts, and those that run go on to their end.
  admitJobs: true

  ## A namespace for each user, made on first use, in place of `namespace`. Running jobs stay where they are.
  userNamespaces:
    enabled: false
    ## The start of each namespace's name.
    prefix: user-
    ## The ClusterRole that a user gets in their own namespace.
    clusterRole: jobmanager-user
    ## Secrets in `namespace` that each one gets a copy of.
    # copySecrets: [ceph-secret]
    ## The limits of a ResourceQuota in each one.
    # resourceQuota: {pods: 100}

  pods:
    ## Labels that a node needs to run jobs. {} allows every node.
    nodeSelector: {worker: active}
    ## Always, IfNotPresent or Never. Only Always checks each user's right to a private image.
    imagePullPolicy: Always
    ## Registry Secrets for every pod, after the job's own.
    imagePullSecrets: [regcred]
    ## As in Kubernetes. A list here replaces the default.
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
    #   - {key: dedicated, operator: Equal, value: training, effect: NoSchedule}
    ## For nodes whose default container runtime has no GPUs.
    # runtimeClassName: nvidia
    ## A PriorityClass for every pod, so that Kubernetes does not evict jobs for lesser workloads.
    # priorityClassName: training
    ## By SKU, what each pod with GPUs also asks for. "" stands for nodes without a sku label.
    # extraResources:
    #   a100: {rdma/hca: 1}
    ## A ReadWriteMany claim that holds the shared storage, for pods to mount if cluster_nfs is not set.
    # storageClaim: share
    ## Brings sshd to images that have none; see docs/inside-a-pod.md.
    # sshImage: registry.example.com/jobmanager-ssh:1
    ## The time from SIGTERM to SIGKILL, in which a job can save a checkpoint.
    gracePeriodSeconds: 30

  ## By VC, what its jobs may ask for; nothing by default. "*" covers the VCs that have no entry of their own.
  ## privileged, hostNetwork, hostIPC and hostPaths give a job power over its node, and so over other jobs.
  # permissions:
  #   vision:
  #     ## isPrivileged, and annotations that switch off AppArmor or seccomp.
  #     privileged: true
  #     hostNetwork: true
  #     hostIPC: true
  #     ## What jobs may mount: these directories and all below them, and these objects by name.
  #     hostPaths: [/mnt/scratch]
  #     nfsPaths: ["nfs.example.com:/datasets"]
  #     claims: [checkpoints]
  #     configMaps: [pip-conf]
  #     ## A jobPath or workPath outside the user's own directory.
  #     othersStorage: true
  #     ## An imagePullPolicy that skips the pull, which can run a private image that someone left on a node.
  #     pullPolicy: true
  #     ## These two are not asked for: every job of the VC gets them.
  #     capabilities: [IPC_LOCK]
  #     serviceAccountToken: true

  ## See docs/templates.md.
  # templates:
  #   ## Files here replace the built-in ones of the same name.
  #   directory: /etc/jobmanager/templates
  #   ## Each replaces one block, in every job type.
  #   blocks:
  #     annotations: 'example.com/team: {{ job.vc }}'

  recovery:
    ## A job becomes `error` at this many failures that are the cluster's fault.
    maxFailures: 5
    ## The wait before the first retry. It doubles each time, up to five minutes.
    backoffSeconds: 2
    ## Running this long clears a job's count of failures.
    healthyAfterSeconds: 600
    ## A node that is silent this long is given up, and its jobs start again elsewhere.
    nodeLostSeconds: 300
    ## How long past its grace period a pod on an unreachable node stays, before it is forced out.
    forceDeleteSeconds: 60
    ## How long an image pull may go on failing before the attempt ends.
    pullFailureSeconds: 45
    ## How long Kubernetes may refuse the node that was chosen for a pod, before the job is queued again.
    unschedulableSeconds: 15
    ## How long a job may take to start all its pods, image pulls included.
    startTimeoutSeconds: 1800
    ## A node that fails this many different jobs within badNodeSeconds is set aside, until it no longer has.
    badNodeJobs: 3
    badNodeSeconds: 1800
    ## The largest share of the nodes that may be set aside at once.
    badNodeShare: 0.1

  ## The daemon's use of the Kubernetes API.
  api:
    ## The most requests that it makes a second.
    requestsPerSecond: 500
    ## How many jobs it acts on at once.
    workers: 8
    ## Reads of running pods' logs, over all jobs. More keeps the portal's logs fresher on a large cluster.
    logReadsPerSecond: 5
    ## How long one request may take.
    timeoutSeconds: 15
    ## Each watch is renewed this often, which is how a dead connection is noticed.
    watchSeconds: 45

  ## Quotas are in the database: see `jobmanager vc set --help`.
  scheduling:
    ## Admit by quota alone and let Kubernetes place pods, for clusters that autoscale.
    quotaOnly: false
    ## Hand pods to this Kubernetes scheduler. Implies quotaOnly.
    # schedulerName: volcano
    ## The node label that names a rack. A job's pods stay in one rack where they fit.
    rackLabel: rack
    ## The most GPUs that one user may hold across all VCs, and exceptions to it: a number or `unlimited`.
    # userGpuLimit: 16
    # userGpuLimits:
    #   alice@example.com: 64
    ## A job blocked this long reserves room that time limits say will come free.
    reserveAfterHours: 1
    ## A job blocked this long reserves room even from jobs that have no time limit.
    drainAfterHours: 72
    ## Fair share counts GPU time used this long ago by half.
    usageHalfLifeHours: 24

  ## Serves /healthz, /readyz and /metrics, without authentication; see docs/operating.md.
  # httpPort: 9200
  httpAddress: 127.0.0.1

  ## Who is told when a job starts, ends, is preempted or paused, nears its time limit or leaves its GPUs idle.
  notifier:
    ## The cluster's name in each message; by default, the clusterId.
    # cluster: research
    # alert-manager-url: http://alertmanager.monitoring:9093
    ## Gets each message as JSON, with the file's text as a bearer token.
    # webhook-url: https://hooks.example.com/jobs
    # webhook-token-file: /etc/jobmanager/secret/webhook-token
    ## How long before its time limit a job's owner is told, but never before half of it has passed.
    limit-warning-minutes: 15

  ## Finds jobs whose GPUs are all idle.
  # idleGpus:
  #   prometheusUrl: http://prometheus.monitoring:9090
  #   ## A selector that gives one series for each GPU, labelled with its pod and namespace.
  #   metric: DCGM_FI_DEV_GPU_UTIL
  #   ## A GPU is idle while the metric stays under this.
  #   idleBelow: 1
  #   ## How often Prometheus is asked. No less than its own scrape interval.
  #   everySeconds: 60
  #   ## The VCs that have a limit; "*" covers those without an entry. The pause counts from the warning,
  #   ## and without pauseAfterMinutes there is only the warning.
  #   vcs:
  #     vision: {warnAfterMinutes: 120, pauseAfterMinutes: 60}

  ## What the frameworks' job types take from the operator. Storage is {hostPath: PATH} or {claim: NAME}.
  frameworks:
    paddle:
      ## The images of jobs that name none, and a registry Secret for every PaddleJob.
      # image: registry.example.com/paddle:3
      # gpuImage: registry.example.com/paddle:3-gpu
      # registrySecret: paddle-registry
      ## Storage that a job may choose; its user's directory appears at /pfs/<name>/home/<account>.
      # datacenters:
      #   east:
      #     storage: {claim: cephfs-east}
      #     readOnly: false
      #     ## Where the daemon sees the same files, to check a job's package. A claim needs it.
      #     localPath: /mnt/east
      ## Mounted read-only at /pfs/public.
      # public: {claim: public-data}
      ## The nodes' directory of NVIDIA's libraries, mounted in GPU jobs at /usr/local/nvidia/lib64.
      # nvidiaLibraries: /usr/local/nvidia/lib64
    graphscope:
      ## A job that names no image runs <imageRegistry>/<imageRepository>/<part>:<imageTag>.
      # imageRegistry: registry.example.com
      imageRepository: graphscope
      imageTag: 0.29.0
      ## Mounted read-only at /dataset, in jobs that ask for it.
      # dataset: {hostPath: /mnt/graphs}
      ## The vineyard DaemonSets that jobs may use, each with the nodes' directory that holds its socket.
      # vineyardDaemonSets:
      #   vineyardd: /var/run/vineyard
