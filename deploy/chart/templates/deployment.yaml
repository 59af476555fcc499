{{- if eq (int .Values.ports.webhook) (int .Values.ports.metrics) }}
{{- fail "ports.webhook and ports.metrics must differ" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if gt (int .Values.replicaCount) 1 }}
  # Time for the Service to be routed to a new pod, before an old one goes or an install returns.
  minReadySeconds: 3
  {{- else }}
  # Longer than a pod stays ready on trial when the API server cannot reach it.
  minReadySeconds: 25
  {{- end }}
  strategy:
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the node, and so the ports, of an old one.
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      maxUnavailable: 0
      maxSurge: 1
      {{- end }}
  selector:
    matchLabels: {{- include "lifeguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lifeguard.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (include "lifeguard.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "lifeguard.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # The shutdown delay, and then the longest webhook call.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "lifeguard.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - {{- include "lifeguard.container" . | nindent 10 }}
          args:
            - -namespace={{ .Release.Namespace }}
            - -identity=$(POD_NAME)
            - -address=:{{ int .Values.ports.webhook }}
            - -health-address=:{{ int .Values.ports.metrics }}
            - -config=/etc/crd-lifeguard/config.yaml
            - -service-port={{ int .Values.service.port }}
            {{- if .Values.pprof.enabled }}
            - -pprof-port={{ int .Values.pprof.port }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - name: https
              containerPort: {{ int .Values.ports.webhook }}
            - name: metrics
              containerPort: {{ int .Values.ports.metrics }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - name: config
              mountPath: /etc/crd-lifeguard
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: crd-lifeguard
{{- if include "lifeguard.hasBudget" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lifeguard.selector" . | nindent 6 }}
{{- end }}
