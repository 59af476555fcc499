apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # Time for the Service to be routed to a new pod, before an old one goes or an install returns.
  minReadySeconds: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- include "lifeguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lifeguard.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (include "lifeguard.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "lifeguard.pod" . | nindent 6 }}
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
            - -config=/etc/crd-lifeguard/config.yaml
            - -service-port={{ int .Values.service.port }}
            {{- if .Values.pprof.enabled }}
            - -pprof-port={{ int .Values.pprof.port }}
            {{- end }}
          ports:
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 8080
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
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) }}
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
