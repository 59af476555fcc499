# The registrations match nothing until the server writes their rules. It never creates them, so deleting them
# switches lifeguard off whether or not it runs.
{{- range list "crd-lifeguard" "crd-lifeguard-fence" "crd-lifeguard-canary" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ . }}
  labels: {{- include "lifeguard.labels" $ | nindent 4 }}
  annotations:
    # Or AKS keeps every webhook away from kube-system, where operators run too.
    admissions.enforcer/disabled: "true"
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
  annotations:
    # The server adds to resourceRules for as long as a hold needs it, which these two tools would undo. So they
    # leave the policy to the server, which makes it whenever its binding is there.
    argocd.argoproj.io/hook: Skip
    kustomize.toolkit.fluxcd.io/ssa: Ignore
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
      {{- /* An upgrade keeps the rules of the holds that are in force. */}}
      {{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "crd-lifeguard" }}
      {{- range dig "spec" "matchConstraints" "resourceRules" (list "") $live | rest }}
      - {{ toJson . }}
      {{- end }}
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
