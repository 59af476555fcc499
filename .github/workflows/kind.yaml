name: kind
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  story:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # Each release of kind pins its node image by digest.
      - run: go install sigs.k8s.io/kind@v0.33.0
      - run: make build deploy-kind
      - name: Deploy again
        run: make deploy-kind
      - run: test/story.sh
        env:
          KUBECONFIG: ${{ github.workspace }}/bin/kind.kubeconfig
          CONTEXT: kind-crd-lifeguard
