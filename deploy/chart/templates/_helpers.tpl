{{- define "lifeguard.labels" -}}
app.kubernetes.io/name: crd-lifeguard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "lifeguard.selector" -}}
app.kubernetes.io/name: crd-lifeguard
app.kubernetes.io/component: server
{{- end }}

{{/* Metadata of a namespaced object. Names are fixed, because a cluster has one lifeguard. */}}
{{- define "lifeguard.metadata" -}}
name: crd-lifeguard
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "lifeguard.labels" . | nindent 2 }}
{{- end }}

{{- define "lifeguard.config" -}}
{{ pick .Values "mode" "orphanGrace" "verdictTimeout" "snapshotRetention" "snapshotLimit" "apiGroups" "releases" "bookkeeping" "fallback" "safeFinalizers" "certManager" | toYaml }}
{{- end }}

{{/* Not empty if there is a PodDisruptionBudget. With one replica it would block a drain. */}}
{{- define "lifeguard.hasBudget" -}}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) }}true{{ end }}
{{- end }}

{{/* What the server's pod and the hook's pod share. Both meet Pod Security "restricted". */}}
{{- define "lifeguard.pod" -}}
serviceAccountName: crd-lifeguard
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int . }}
  {{- end }}
  seccompProfile:
    type: RuntimeDefault
{{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "lifeguard.container" -}}
name: crd-lifeguard
image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
