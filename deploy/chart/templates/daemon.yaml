apiVersion: v1
kind: ConfigMap
metadata: {{- include "jobmanager.metadata" . | nindent 2 }}
data: {{- include "jobmanager.files" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "jobmanager.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # No surge: there may be no further node for it.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "jobmanager.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "jobmanager.labels" . | nindent 8 }}
      annotations:
        # Some keys cannot be reloaded, and a restart disturbs no job.
        checksum/config: {{ list .Values.config .Values.templates | toJson | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ include "jobmanager.port" . | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      {{- include "jobmanager.pod" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "jobmanager.labels" . | nindent 18 }}
      containers:
        - name: jobmanager
          args: [run]
          ports:
            - {name: http, containerPort: {{ include "jobmanager.port" . }}}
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
          {{- include "jobmanager.container" . | nindent 10 }}
            - {name: storage, mountPath: {{ index .Values.config "storage-mount-path" | quote }}}
      volumes:
        {{- include "jobmanager.volumes" (list . .Release.Name) | nindent 8 }}
        - name: storage
          {{- include "jobmanager.storage" . | nindent 10 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "jobmanager.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Otherwise an outage of MySQL would also stop nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "jobmanager.labels" . | nindent 6 }}
