{{- if .Values.priorityLevel.enabled }}
# A request keeps its seat in the API server while it waits for a webhook. If lifeguard shared a priority level with
# the requests that wait for it, they could take every seat, and its own reads would wait for them in turn.
# Every field that the API server would default is stated, so that no tool sees drift.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    # The built-in levels have 245 shares, so these are 24 of the default 600 seats. Lifeguard may borrow more.
    nominalConcurrencyShares: 10
    # Lent seats come back only at the API server's next adjustment, up to 10 seconds later.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 16
        handSize: 2
        queueLengthLimit: 500
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: crd-lifeguard
  labels: {{- include "lifeguard.labels" . | nindent 4 }}
spec:
  # The lowest number wins. The built-in schemas for ServiceAccounts have 900, in kube-system, and 9000.
  matchingPrecedence: 850
  priorityLevelConfiguration:
    name: crd-lifeguard
  # The Lease and the holds are in lifeguard's namespace, so they do not queue behind cluster-wide lists.
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: crd-lifeguard
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - verbs: [get]
          nonResourceURLs: ["*"]
{{- end }}
