{{- if .Values.networkPolicy.enabled }}
{{- if not .Values.networkPolicy.apiServers }}
{{- fail "networkPolicy.enabled needs networkPolicy.apiServers: the peers that may call the webhooks" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lifeguard.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from: {{ toJson .Values.networkPolicy.apiServers }}
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.monitoring }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
