image:
  # A published chart names its own. From a checkout, push one with make image.
  repository: crd-lifeguard
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves. With one, guarded releases cannot be changed while it restarts.
replicaCount: 2

# enforce refuses. warn refuses nothing, and reports what it would refuse. The write fence of an
# adopted CRD holds in both.
mode: enforce

fallback:
  # False turns off adoption and the removal of finalizers, and drops the rights for both. With mode warn,
  # lifeguard then changes nothing but its own objects. Hand adopted CRDs back before you turn it off.
  enabled: true

# How long a conversion Service or an operator must be gone before lifeguard steps in.
orphanGrace: 10s

# How long a verdict may search, or wait for objects that are being deleted, before it refuses. From 1s to 25s.
verdictTimeout: 15s

# How long the server keeps its snapshots.
snapshotRetention: 720h

# The most that all snapshots together may take in etcd, compressed. The oldest make room, but none that
# is under a day old. An erasure that does not fit is refused. Snapshots of objects that are kept, taken
# as a precaution when their operator goes, take at most a quarter.
snapshotLimit: 128Mi

# Narrows both lifeguard's rights and its guarding to these API groups. Empty means all, which takes
# `list` on everything, Secrets included.
apiGroups: []

# Corrections to what lifeguard infers about a release.
releases: []
# - namespace: operators
#   name: widget-operator
#   ignore: false                          # true leaves the release alone
#   protect: false                         # true counts the mere loss of the operator as harm
#   controls: [widgets.example.com]
#   doesNotControl: [gadgets.example.com]

# Objects that an operator makes for itself, in addition to the built-in list. They do not hold up
# a removal unless they have a finalizer or own a volume claim.
bookkeeping: []
# - crd: settings.example.com
#   names: ["default-*"]                   # glob patterns; none means all

# Finalizers that the server removes, after a snapshot, from objects that are being deleted once
# no running workload may write them. List only those whose clean-up leaks nothing when skipped. These are the
# only custom resources that lifeguard gets the right to write.
safeFinalizers:
  - crd: clusterimagepolicies.policy.sigstore.dev
    finalizer: clusterimagepolicies.policy.sigstore.dev
  - crd: trustroots.policy.sigstore.dev
    finalizer: trustroots.policy.sigstore.dev

certManager:
  # Has cert-manager issue the serving certificate. By default lifeguard makes its own.
  enabled: false
  # An issuer that fills in ca.crt. With no name, lifeguard makes a self-signing Issuer.
  issuerRef: {}
  #   name: my-ca
  #   kind: ClusterIssuer

service:
  port: 443

# True runs the pods in their nodes' network, for an API server that cannot reach the pod network, as on EKS
# with an overlay. Each replica then needs a node of its own, on which both ports are free.
hostNetwork: false

ports:
  # The API server calls this one. The firewall of a private GKE cluster lets it reach 10250.
  webhook: 8443
  metrics: 8080

# The limit leaves room for a conversion review of the largest accepted size, 128 MiB.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    cpu: "2"
    memory: 320Mi

podDisruptionBudget:
  # Rendered only with two replicas or more, so that it never blocks a drain.
  enabled: true

priorityLevel:
  # Gives lifeguard about 4% of the API server's seats for itself, under API priority and fairness. Without
  # them, a ServiceAccount that deletes hundreds of objects at once can take every seat that lifeguard needs in
  # order to answer for those deletes. Turn it off only where you may not create a FlowSchema.
  enabled: true

# Null lets the platform choose, as OpenShift does.
runAsUser: 65532
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}

pprof:
  # Serves net/http/pprof on 127.0.0.1 inside the pod; reach it with kubectl port-forward.
  enabled: false
  port: 6060

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  labels: {}

prometheusRule:
  # Alert rules. Needs the Prometheus Operator's CRDs.
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Peers that may call the webhooks: your API servers. Required when enabled.
  apiServers: []
  # - ipBlock: {cidr: 192.0.2.0/24}
  # Peers that may read the metrics. Empty means any.
  monitoring: []
