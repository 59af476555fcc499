apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
rules:
  # Finds dependents. RBAC cannot say "every group but the core one", so unless apiGroups is set this
  # includes Secrets.
  - apiGroups: {{ .Values.apiGroups | default (list "*") | toJson }}
    resources: ["*"]
    verbs: [list, watch]
  # The update adopts and hands back.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch{{ if .Values.fallback.enabled }}, update{{ end }}]
  # Works out who runs what.
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Finds operators' finalizers on built-in objects.
  - apiGroups: [""]
    resources: [nodes, persistentvolumes, persistentvolumeclaims, serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  # Follows volume claims up to their owners.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [list, watch]
  # Works out what a removal takes along, and what an operator needs.
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [list, watch]
  - apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io]
    resources: [kustomizations, helmreleases]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  # These also name the API groups for its rules.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Notices when an object of this chart is gone.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: [crd-lifeguard]
    verbs: [get]
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [flowschemas, prioritylevelconfigurations]
    resourceNames: [crd-lifeguard]
    verbs: [get]
  # Keeps its own registrations current, and cannot create any.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [crd-lifeguard, crd-lifeguard-fence, crd-lifeguard-canary]
    verbs: [get, list, watch, update, delete]
  # A policy does nothing without its binding, which it cannot create either.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [crd-lifeguard]
    verbs: [create, patch]
  # Names only what the refused user may list.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- range .Values.safeFinalizers }}
  {{- $name := splitn "." 2 .crd }}
  {{- if and $.Values.fallback.enabled (or (not $.Values.apiGroups) (has $name._1 $.Values.apiGroups)) }}
  - apiGroups: [{{ quote $name._1 }}]
    resources: [{{ quote $name._0 }}]
    verbs: [get, patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "lifeguard.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [crd-lifeguard-holds]
    verbs: [get, list, watch, update, patch]
  # Makes the holds and the Lease, since RBAC cannot limit a create by name. The hook lists Helm's records.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Notices when an object of this chart is gone.
  {{- range $group, $resources := dict "" "configmaps, serviceaccounts" "apps" "deployments" "rbac.authorization.k8s.io" "roles, rolebindings" "policy" "poddisruptionbudgets" "networking.k8s.io" "networkpolicies" "monitoring.coreos.com" "servicemonitors, prometheusrules" }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    resourceNames: [crd-lifeguard]
    verbs: [get]
  {{- end }}
  # The certificate and the snapshots.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [crd-lifeguard]
    verbs: [get, update]
  {{- if .Values.certManager.enabled }}
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    resourceNames: [crd-lifeguard]
    verbs: [list, watch, create, patch]
  {{- end }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: crd-lifeguard
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "lifeguard.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: crd-lifeguard
subjects:
  - kind: ServiceAccount
    name: crd-lifeguard
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
