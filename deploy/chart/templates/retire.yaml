apiVersion: batch/v1
kind: Job
metadata:
  name: crd-lifeguard-retire
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crd-lifeguard
        app.kubernetes.io/component: retire
    spec:
      {{- include "lifeguard.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "lifeguard.container" . | nindent 10 }}
          args: [-retire]
