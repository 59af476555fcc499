# These match nothing until the server writes their rules. It never creates them, so deleting them
# switches lifeguard off whether or not it runs.
{{- range list "crd-lifeguard" "crd-lifeguard-fence" "crd-lifeguard-canary" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ . }}
  labels: {{- include "lifeguard.labels" $ | nindent 4 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # Every default is stated, so that the server's writes leave this field exactly as Helm applied it.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - operations: [DELETE]
        apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        scope: "*"
  # A policy needs validations or audit annotations, and the validations are the server's to write.
  auditAnnotations:
    - key: canary
      valueExpression: 'request.?name.orValue("") == "crd-lifeguard-canary" ? "true" : ""'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
spec:
  policyName: crd-lifeguard
  validationActions: [Deny]
