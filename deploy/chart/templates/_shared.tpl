{{- define "jobmanager.port" }}9200{{ end }}

{{- define "jobmanager.labels" -}}
app.kubernetes.io/name: jobmanager
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "jobmanager.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels: {{- include "jobmanager.labels" . | nindent 2 }}
{{- end }}

{{/* A ConfigMap's data: the config file and the template overrides. */}}
{{- define "jobmanager.files" -}}
{{- $config := .Values.config }}
{{- if or $config.mysql.password $config.master_token $config.user_sign_token }}
{{- fail "config.mysql.password and config.master_token would be stored in a ConfigMap: put them in the Secret, as `password` and `master-token`" }}
{{- end }}
{{- $ours := dict "httpPort" (include "jobmanager.port" . | int) }}
{{- if .Values.templates }}
{{- $_ := set $ours "templates" (dict "directory" "/etc/jobmanager/config/templates") }}
{{- end }}
{{- $defaults := dict "job-manager" (dict "httpAddress" "0.0.0.0" "pods" (dict "sshImage" .Values.image)) }}
{{- $fixed := dict "job-manager" $ours "mysql" (dict "passwordFile" "/etc/jobmanager/secret/password") -}}
config.yaml: | {{- mergeOverwrite $defaults (deepCopy $config) $fixed | toYaml | nindent 2 }}
{{- range $name, $text := .Values.templates }}
{{ replace "/" "_" $name | quote }}: {{ toJson $text }}
{{- end }}
{{- end }}

{{/* What the daemon's pods and the migration's share. */}}
{{- define "jobmanager.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int64 .Values.runAsUser }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ quote . }}
{{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Ends in a list of mounts, which the caller may go on with. */}}
{{- define "jobmanager.container" -}}
image: {{ quote .Values.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
env:
  - name: JOBMANAGER_MASTER_TOKEN
    valueFrom:
      secretKeyRef: {name: {{ quote .Values.secret }}, key: master-token, optional: true}
volumeMounts:
  - {name: config, mountPath: /etc/jobmanager/config, readOnly: true}
  - {name: secret, mountPath: /etc/jobmanager/secret, readOnly: true}
{{- end }}

{{/* Takes the root context and the ConfigMap's name. */}}
{{- define "jobmanager.volumes" -}}
{{- $values := (first .).Values -}}
- name: secret
  secret: {secretName: {{ quote $values.secret }}}
- name: config
  configMap:
    name: {{ last . }}
    items:
      - {key: config.yaml, path: config.yaml}
      {{- range $name, $_ := $values.templates }}
      - {key: {{ replace "/" "_" $name | quote }}, path: {{ print "templates/" $name | quote }}}
      {{- end }}
{{- end }}

{{- define "jobmanager.storage" -}}
{{- $config := .Values.config }}
{{- $claim := ((index $config "job-manager").pods).storageClaim }}
{{- if .Values.storage }}
{{- toYaml .Values.storage }}
{{- else if ($config.cluster_nfs).server -}}
nfs: {server: {{ quote $config.cluster_nfs.server }}, path: {{ $config.cluster_nfs.path | default "/" | quote }}}
{{- else if not $claim -}}
hostPath: {path: {{ index $config "storage-mount-path" | quote }}, type: Directory}
{{- else if eq .Release.Namespace (index $config "job-manager" "namespace") -}}
persistentVolumeClaim: {claimName: {{ quote $claim }}}
{{- else }}
{{- fail "storage: must be set, since the jobs' storageClaim is in another namespace" }}
{{- end }}
{{- end }}
