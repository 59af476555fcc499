#!/usr/bin/env bash
# On a throwaway cluster CONTEXT with lifeguard and policy-controller: the uninstall is refused, is
# forced, and the stuck policy is rescued. It removes policy-controller.
set -euo pipefail
PATH=$(dirname "$0")/../bin:$PATH
kube() { kubectl "$@" --context "${CONTEXT:?name the kube context}"; }
release() { helm "$1" policy-controller --kube-context "$CONTEXT" --namespace cosign-system; }
crd=clusterimagepolicies.policy.sigstore.dev

# The controller's webhooks start to answer a little after its pod is ready.
for attempt in {1..30}; do
  kube apply -f - <<POLICY && break
apiVersion: policy.sigstore.dev/v1beta1
kind: ClusterImagePolicy
metadata: {name: story}
spec:
  images: [{glob: "registry.example/**"}]
  authorities: [{static: {action: fail}}]
POLICY
  ((attempt < 30))
  sleep 2
done
kube wait "$crd/story" --for "jsonpath={.metadata.finalizers[0]}=$crd" --timeout 2m

if refusal=$(release uninstall 2>&1); then
  echo "the uninstall was not refused" >&2
  exit 1
fi
grep 'would be erased, unreadable and undeletable: story' <<<"$refusal"
grep 'STATUS: deployed' <<<"$(release status)"
kube get validatingwebhookconfiguration/policy.sigstore.dev

kube annotate secrets --namespace cosign-system --selector owner=helm,name=policy-controller crd-lifeguard.io/allow-delete=erase
release uninstall
kube wait "crd/$crd" --for delete --timeout 3m
kube lifeguard restore | grep "$crd"
kube lifeguard doctor
