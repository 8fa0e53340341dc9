# Made from the chart by render.sh. docs/deploying.md says what to change in a copy.
---
# Source: jobmanager/templates/daemon.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobmanager
  namespace: jobmanager
  labels:
    app.kubernetes.io/name: jobmanager
    app.kubernetes.io/instance: "jobmanager"
spec:
  maxUnavailable: 1
  # Otherwise an outage of MySQL would also stop nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobmanager
      app.kubernetes.io/instance: "jobmanager"

---
# Source: jobmanager/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobmanager
  namespace: jobmanager
  labels:
    app.kubernetes.io/name: jobmanager
    app.kubernetes.io/instance: "jobmanager"
---
# Source: jobmanager/templates/daemon.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobmanager
  namespace: jobmanager
  labels:
    app.kubernetes.io/name: jobmanager
    app.kubernetes.io/instance: "jobmanager"
data:
  config.yaml: |
    cluster_nfs:
      path: /data/share
      server: nfs.example.com
    clusterId: example
    job-manager:
      httpAddress: 0.0.0.0
      httpPort: 9200
      namespace: jobs
      pods:
        sshImage: registry.example.com/jobmanager:0.1.0
    mysql:
      hostname: mysql.example.com
      passwordFile: /etc/jobmanager/secret/password
      username: jobmanager
    storage-mount-path: /dlwsdata
---
# Source: jobmanager/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobmanager-jobmanager
rules:
  # Everyone's pods take room on the nodes.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
# Source: jobmanager/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobmanager-jobmanager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobmanager-jobmanager}
subjects:
  - {kind: ServiceAccount, name: jobmanager, namespace: jobmanager}
---
# Source: jobmanager/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobmanager-jobmanager
  namespace: jobs
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [services, secrets], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
---
# Source: jobmanager/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobmanager-jobmanager
  namespace: jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobmanager-jobmanager}
subjects:
  - {kind: ServiceAccount, name: jobmanager, namespace: jobmanager}

---
# Source: jobmanager/templates/daemon.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobmanager
  namespace: jobmanager
  labels:
    app.kubernetes.io/name: jobmanager
    app.kubernetes.io/instance: "jobmanager"
spec:
  replicas: 2
  # No surge: there may be no further node for it.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: jobmanager
      app.kubernetes.io/instance: "jobmanager"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobmanager
        app.kubernetes.io/instance: "jobmanager"
      annotations:
        # Some keys cannot be reloaded, and a restart disturbs no job.
        checksum/config: fe3edf75c5ae8628e637bda491ebc5cb87955e029980b728c1f1e124d1e5ee23
        prometheus.io/scrape: "true"
        prometheus.io/port: "9200"
    spec:
      serviceAccountName: jobmanager
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: jobmanager
                  app.kubernetes.io/instance: "jobmanager"
      containers:
        - name: jobmanager
          args: [run]
          ports:
            - {name: http, containerPort: 9200}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          image: "registry.example.com/jobmanager:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - name: JOBMANAGER_MASTER_TOKEN
              valueFrom:
                secretKeyRef: {name: "jobmanager", key: master-token, optional: true}
          volumeMounts:
            - {name: config, mountPath: /etc/jobmanager/config, readOnly: true}
            - {name: secret, mountPath: /etc/jobmanager/secret, readOnly: true}
            - {name: storage, mountPath: "/dlwsdata"}
      volumes:
        - name: secret
          secret: {secretName: "jobmanager"}
        - name: config
          configMap:
            name: jobmanager
            items:
              - {key: config.yaml, path: config.yaml}
        - name: storage
          nfs: {server: "nfs.example.com", path: "/data/share"}
---
# Source: jobmanager/templates/migration.yaml
# A copy of the new config, so that the daemons keep the old one if this step fails.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobmanager-migrate
  namespace: jobmanager
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  config.yaml: |
    cluster_nfs:
      path: /data/share
      server: nfs.example.com
    clusterId: example
    job-manager:
      httpAddress: 0.0.0.0
      httpPort: 9200
      namespace: jobs
      pods:
        sshImage: registry.example.com/jobmanager:0.1.0
    mysql:
      hostname: mysql.example.com
      passwordFile: /etc/jobmanager/secret/password
      username: jobmanager
    storage-mount-path: /dlwsdata
---
# Source: jobmanager/templates/migration.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: jobmanager-migrate
  namespace: jobmanager
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          command: [sh, -c, jobmanager run --check-config && jobmanager db migrate]
          image: "registry.example.com/jobmanager:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - name: JOBMANAGER_MASTER_TOKEN
              valueFrom:
                secretKeyRef: {name: "jobmanager", key: master-token, optional: true}
          volumeMounts:
            - {name: config, mountPath: /etc/jobmanager/config, readOnly: true}
            - {name: secret, mountPath: /etc/jobmanager/secret, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: "jobmanager"}
        - name: config
          configMap:
            name: jobmanager-migrate
            items:
              - {key: config.yaml, path: config.yaml}
