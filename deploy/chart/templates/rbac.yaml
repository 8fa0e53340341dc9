{{- $manager := index .Values.config "job-manager" }}
{{- $perUser := has (($manager.userNamespaces).enabled | toString | lower) (list "true" "yes" "on" "1") }}
{{- $perUser = or $perUser .Values.keepClusterWideRights }}
{{- $userRole := ($manager.userNamespaces).clusterRole | default "jobmanager-user" }}
{{- $name := print .Release.Namespace "-" .Release.Name }}
{{- define "jobmanager.jobRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [services, secrets], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "jobmanager.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # Everyone's pods take room on the nodes.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  {{- if $perUser }}
  {{- include "jobmanager.jobRules" . | nindent 2 }}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
  - {apiGroups: [""], resources: [resourcequotas, secrets], verbs: [get, create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, create, delete]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ quote $userRole }}]
    verbs: [bind]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- if not $perUser }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $manager.namespace }}
rules: {{- include "jobmanager.jobRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $manager.namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- else if eq $userRole "jobmanager-user" }}
---
# What each user may do in their own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobmanager-user
rules:
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list, watch]}
{{- end }}
