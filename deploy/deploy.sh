#!/usr/bin/env bash
# Installs or upgrades lifeguard in the kube context CONTEXT, from the image IMAGE.
# CHART names another copy of the chart, VALUES a values file, PULL_POLICY the image's, and TIMEOUT Helm's.
set -euo pipefail
here=$(dirname "$0")
. "$here/require.sh"
require helm

# Never the current context: that is how something lands in the wrong cluster.
if [[ -z ${CONTEXT:-} || ${IMAGE:-} != *:* || ${IMAGE##*:} == */* ]]; then
  echo "Name the cluster and the image: make deploy CONTEXT=name IMAGE=repository:tag" >&2
  exit 1
fi

if helm upgrade --install crd-lifeguard "${CHART:-$here/chart}" --kube-context "$CONTEXT" \
  --namespace crd-lifeguard --create-namespace --wait --timeout "${TIMEOUT:-5m}" ${VALUES:+--values "$VALUES"} \
  --set-string "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}" ${PULL_POLICY:+--set "image.pullPolicy=$PULL_POLICY"}; then
  exit 0
fi

# Helm says only that it timed out.
echo "The warnings in namespace crd-lifeguard:" >&2
kubectl get events --context "$CONTEXT" --namespace crd-lifeguard --field-selector type=Warning --sort-by .lastTimestamp >&2
exit 1
