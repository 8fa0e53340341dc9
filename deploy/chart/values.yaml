# The image built from the Dockerfile, with its tag. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# An existing Secret in the release's namespace, mounted at /etc/jobmanager/secret. Its key `password` is
# MySQL's, and `master-token`, if there, is the portal's. It may hold other files that the config names.
secret: jobmanager

# The config file, as in config.example.yaml, less the two secrets above. The chart sets
# mysql.passwordFile, job-manager.httpPort and job-manager.templates.directory, and makes the
# image the default for job-manager.pods.sshImage.
config:
  clusterId: ""
  mysql:
    hostname: ""
    username: jobmanager
  storage-mount-path: /dlwsdata
  job-manager:
    namespace: default

# Files that replace built-in templates, by name: `--set-file 'templates.regular\.yaml\.j2=FILE'`.
templates: {}

# The volume that holds the shared storage, and so the jobs' logs and saved manifests; for example
# {persistentVolumeClaim: {claimName: share}}. By default it is what jobs mount.
storage: {}

# After turning userNamespaces off, set this until the jobs in users' namespaces have ended.
keepClusterWideRights: false

# One leads and the others stand by, each on a node of its own.
replicas: 2
runAsUser: 10001
resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  prometheusOperator: false
  # The labels by which your Prometheus selects those two.
  labels: {}
  # The dashboard in a ConfigMap, for Grafana's sidecar.
  grafanaSidecar: false
