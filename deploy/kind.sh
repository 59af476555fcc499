#!/usr/bin/env bash
# Creates a kind cluster unless it exists, and installs lifeguard and policy-controller in it.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/require.sh
require docker kind helm

cluster=crd-lifeguard
# A kubeconfig of its own, so that no other context is read, changed or made current.
mkdir -p bin
export KUBECONFIG=$PWD/bin/kind.kubeconfig CONTEXT=kind-$cluster

if grep -qx "$cluster" <<<"$(kind get clusters)"; then
  kind export kubeconfig --name "$cluster"
else
  kind create cluster --name "$cluster" --wait 2m
fi

docker build --build-arg "VERSION=${VERSION:-dev}" --tag crd-lifeguard:kind .
# Tagged by content, so that a second run restarts the pods only if the image changed.
id=$(docker image inspect --format '{{.Id}}' crd-lifeguard:kind)
export IMAGE=crd-lifeguard:kind-${id: -12} PULL_POLICY=Never
docker tag crd-lifeguard:kind "$IMAGE"
kind load docker-image --name "$cluster" "$IMAGE"
deploy/deploy.sh

# The running controller rewrites its own webhook configurations, which a second apply would conflict with.
if ! helm status policy-controller --kube-context "$CONTEXT" --namespace cosign-system >/dev/null 2>&1; then
  helm install policy-controller policy-controller --repo https://sigstore.github.io/helm-charts --version 0.10.6 \
    --kube-context "$CONTEXT" --namespace cosign-system --create-namespace --wait
fi

printf '\nTo use the cluster:  export KUBECONFIG=%q\nTo remove it:        kind delete cluster --name %s\n' "$KUBECONFIG" "$cluster"
