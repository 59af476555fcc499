name: all suites
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test-all:
    # The node needs cgroup v1, which GitHub's own runners lack; there the workflow kind covers real pods. To run
    # the node too, set the variable NODE_RUNNER to the label of a runner that has the packages in .ci/run.
    runs-on: ${{ vars.NODE_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 180
    defaults:
      run:
        # A login shell has micromamba, from which the tests get Kubernetes and Helm.
        shell: bash -leo pipefail {0}
    steps:
      - uses: actions/checkout@v5
        with:
          # The node upgrades from the first release, which it builds from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      # As root, because the node needs it, and Ubuntu lets no other user make a network namespace.
      - name: make test-all
        env:
          WITHOUT: ${{ vars.NODE_RUNNER == '' && 'test-node' || '' }}
        run: |
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" make test-all WITHOUT="$WITHOUT"
