#!/usr/bin/env bash
# Installs or upgrades lifeguard in the kube context CONTEXT, from the image IMAGE.
# CHART names another copy of the chart, VALUES a values file, and PULL_POLICY the image's.
set -euo pipefail
here=$(dirname "$0")
. "$here/require.sh"
require helm

# Never the current context: that is how something lands in the wrong cluster.
if [[ -z ${CONTEXT:-} || ${IMAGE:-} != *:* || ${IMAGE##*:} == */* ]]; then
  echo "Name the cluster and the image: make deploy CONTEXT=name IMAGE=repository:tag" >&2
  exit 1
fi

helm upgrade --install crd-lifeguard "${CHART:-$here/chart}" --kube-context "$CONTEXT" \
  --namespace crd-lifeguard --create-namespace --wait ${VALUES:+--values "$VALUES"} \
  --set-string "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}" ${PULL_POLICY:+--set "image.pullPolicy=$PULL_POLICY"}
