{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: crd-lifeguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "lifeguard.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: crd-lifeguard
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: crd-lifeguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "lifeguard.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: crd-lifeguard
      rules:
        - alert: CRDLifeguardDown
          expr: absent(crd_lifeguard_crds)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No crd-lifeguard replica is leading. If none runs, no operator or CRD can be removed, and adopted CRDs cannot be read.
        - alert: CRDLifeguardNotInForce
          expr: min(crd_lifeguard_guard_in_force) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The guard of crd-lifeguard is not in force. Run kubectl lifeguard status.
        - alert: CRDLifeguardObjectMissing
          expr: max(crd_lifeguard_missing_objects) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: An object of the crd-lifeguard chart is gone. Run kubectl lifeguard status.
        - alert: CRDLifeguardOverridden
          expr: sum by (action) (increase(crd_lifeguard_verdicts_total{outcome="overridden"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: An override let a removal pass the guard. Its Event, with the reason Overridden, names the user.
        - alert: CRDLifeguardStuckCRD
          expr: max(crd_lifeguard_stuck_crds) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A CRD is stuck in Terminating. Run kubectl lifeguard doctor.
        - alert: CRDLifeguardSnapshotsNearLimit
          expr: max(crd_lifeguard_snapshot_bytes) / max(crd_lifeguard_snapshot_limit_bytes) > 0.9
          for: 10m
          labels: {severity: info}
          annotations:
            summary: The snapshots of crd-lifeguard take over 90% of snapshotLimit, so the oldest will make room.
        - alert: CRDLifeguardOrphanedCRD
          expr: sum by (state) (crd_lifeguard_crds{state!~"Healthy|NoObjects"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A CRD has lost its conversion webhook. Run kubectl lifeguard doctor.
        - alert: CRDLifeguardConversionsFailing
          expr: sum(rate(crd_lifeguard_conversion_reviews_total{outcome="failed"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: crd-lifeguard cannot read the schemas of a CRD that it converts. See its log.
        - alert: CRDLifeguardCertificateExpiring
          expr: min(crd_lifeguard_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The serving certificate of crd-lifeguard expires within 14 days and has not been replaced.
{{- end }}
