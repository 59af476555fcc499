apiVersion: v1
kind: ConfigMap
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
data:
  config.yaml: | {{- include "lifeguard.config" . | nindent 4 }}
---
# The server fills in these two. They are in the chart so that they go with it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: crd-lifeguard-holds
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
