apiVersion: batch/v1
kind: Job
metadata:
  name: crd-lifeguard-retire
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
    # A Kustomization knows no hooks. It would create this Job, and then fail to upgrade it.
    kustomize.toolkit.fluxcd.io/ssa: Ignore
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  # kubectl apply creates it too. It then does nothing, and must be gone before the next upgrade.
  ttlSecondsAfterFinished: 120
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "crd-lifeguard" "app.kubernetes.io/component" "retire") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "lifeguard.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "lifeguard.container" . | nindent 10 }}
          args: [-namespace={{ .Release.Namespace }}, -retire-if-removed]
