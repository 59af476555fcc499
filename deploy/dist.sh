#!/usr/bin/env bash
# Builds the files of release VERSION into DIST: the plugin for PLATFORMS, a krew manifest that
# expects them under RELEASE_URL, the chart, and checksums.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/require.sh
require go helm tar

module=$(go list -m)
dist=${DIST:-dist}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
url=${RELEASE_URL:-https://$module/releases/download/v$VERSION}
sum=$(command -v sha256sum || echo shasum -a 256)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

cat >"$dist/lifeguard.yaml" <<MANIFEST
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: lifeguard
spec:
  version: v$VERSION
  homepage: https://$module
  shortDescription: Diagnose and clean up orphaned custom resources
  description: |
    Says what is stuck after an operator was removed, and why. Checks whether a
    Helm uninstall is safe, and cleans up with a backup of whatever it removes.
  platforms:
MANIFEST

files=(lifeguard.yaml "crd-lifeguard-$VERSION.tgz")
for platform in $platforms; do
  os=${platform%/*} arch=${platform#*/}
  program=kubectl-lifeguard$(GOOS=$os go env GOEXE)
  archive=kubectl-lifeguard_${VERSION}_${os}_$arch.tar.gz
  echo "Building $archive"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath \
    -ldflags "-s -w -X $module/internal/version.Version=$VERSION" -o "$work/$program" ./cmd/kubectl-lifeguard
  cp LICENSE "$work"
  tar -czf "$dist/$archive" -C "$work" "$program" LICENSE
  files+=("$archive")
  cat >>"$dist/lifeguard.yaml" <<MANIFEST
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $url/$archive
      sha256: "$($sum <"$dist/$archive" | cut -d ' ' -f 1)"
      bin: $program
MANIFEST
done

helm package deploy/chart --version "$VERSION" --app-version "$VERSION" --destination "$dist"
(cd "$dist" && $sum "${files[@]}" >checksums.txt)
