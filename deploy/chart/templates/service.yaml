apiVersion: v1
kind: Service
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
spec:
  selector: {{- include "lifeguard.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ int .Values.service.port }}
      targetPort: https
    - name: metrics
      port: 8080
      targetPort: metrics
