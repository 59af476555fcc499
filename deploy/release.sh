#!/usr/bin/env bash
# release.sh dist:    builds the plugin's archives, a krew manifest, the chart and checksums of VERSION into dist/.
# release.sh publish: does so for the tag that is checked out, pushes the image and the chart to REGISTRY, and makes
#                     a GitHub release. Further arguments go to GoReleaser.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/require.sh
require go helm goreleaser git

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# package_chart REPOSITORY: the chart of VERSION, with that image as its default.
package_chart() {
  cp -R deploy/chart "$work"
  sed "s|^  repository: crd-lifeguard$|  repository: $1|" deploy/chart/values.yaml >"$work/chart/values.yaml"
  rm -rf bin/chart
  helm package "$work/chart" --version "$VERSION" --app-version "$VERSION" --destination bin/chart
}

if [[ $1 == dist ]]; then
  package_chart crd-lifeguard
  goreleaser release --clean --snapshot
else
  shift
  tag=$(git describe --tags --exact-match --match 'v*' 2>/dev/null) || true
  if [[ -z ${REGISTRY:-} || -z $tag || -n $(git status --porcelain) ]]; then
    echo "Check out a tag vX.Y.Z without changes, and name the registry: make release REGISTRY=host/path" >&2
    exit 1
  fi
  export VERSION=${tag#v}
  plain_http=false
  if [[ $REGISTRY == localhost:* || $REGISTRY == 127.0.0.1:* ]]; then
    plain_http=true
  fi
  package_chart "$REGISTRY/crd-lifeguard"
  # The announcement comes last, so that it names nothing that is missing.
  IMAGE=$REGISTRY/crd-lifeguard:$VERSION deploy/image.sh
  helm push bin/chart/*.tgz "oci://$REGISTRY/charts" --plain-http=$plain_http
  goreleaser release --clean "$@"
fi
cp bin/chart/*.tgz dist/krew/lifeguard.yaml dist/
