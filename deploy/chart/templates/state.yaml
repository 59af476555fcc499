{{- $optional := dict "PodDisruptionBudget" (include "lifeguard.hasBudget" .) "NetworkPolicy" .Values.networkPolicy.enabled "ServiceMonitor" .Values.serviceMonitor.enabled "PrometheusRule" .Values.prometheusRule.enabled "FlowSchema" .Values.priorityLevel.enabled "PriorityLevelConfiguration" .Values.priorityLevel.enabled }}
{{- $rendered := list }}
{{- range $kind, $enabled := $optional }}
{{- if $enabled }}
{{- $rendered = append $rendered $kind }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
  annotations:
    # The server and the plugin report it when one of these is gone.
    crd-lifeguard.io/optional-kinds: {{ join " " $rendered | quote }}
data:
  config.yaml: | {{- include "lifeguard.config" . | nindent 4 }}
---
# The server fills this in, and makes it again if it is deleted.
apiVersion: v1
kind: ConfigMap
metadata:
  name: crd-lifeguard-holds
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
