#!/usr/bin/env bash
# Builds the image for amd64 and arm64, or with AMD64_ONLY for the first, and pushes it as IMAGE. It needs no Docker.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/require.sh
require go crane tar

if [[ ${IMAGE:-} != *:* || ${IMAGE##*:} == */* ]]; then
  echo "Name the image: make image IMAGE=repository:tag" >&2
  exit 1
fi
architectures=(amd64 arm64)
if [[ -n ${AMD64_ONLY:-} ]]; then
  architectures=(amd64)
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

manifests=()
for architecture in "${architectures[@]}"; do
  echo "Building for $architecture"
  CGO_ENABLED=0 GOOS=linux GOARCH=$architecture go build -trimpath \
    -ldflags "-s -w -X $(go list -m)/internal/version.linked=${VERSION:-dev}" -o "$work/" ./cmd/...
  # Whatever the umask, the image's user must be able to run them.
  chmod 755 "$work/crd-lifeguard" "$work/kubectl-lifeguard"
  COPYFILE_DISABLE=1 tar -cf "$work/layer.tar" -C "$work" crd-lifeguard kubectl-lifeguard
  tag=$IMAGE-$architecture
  crane append --oci-empty-base --new_layer "$work/layer.tar" --new_tag "$tag" >/dev/null
  manifests+=(--manifest "$(crane mutate "$tag" --set-platform "linux/$architecture" --entrypoint /crd-lifeguard --user 65532:65532 --env PATH=/)")
done
crane index append --tag "$IMAGE" "${manifests[@]}"
