{{- $name := print .Release.Name "-migrate" -}}
# A copy of the new config, so that the daemons keep the old one if this step fails.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- include "jobmanager.files" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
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
      {{- include "jobmanager.pod" . | nindent 6 }}
      containers:
        - name: migrate
          command: [sh, -c, jobmanager run --check-config && jobmanager db migrate]
          {{- include "jobmanager.container" . | nindent 10 }}
      volumes: {{- include "jobmanager.volumes" (list . $name) | nindent 8 }}
