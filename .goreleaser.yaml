# The plugin's part of a release. deploy/release.sh runs it, and sees to the image and the chart.
version: 2
project_name: kubectl-lifeguard

builds:
  - &plugin
    id: first
    main: ./cmd/kubectl-lifeguard
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X {{ .ModulePath }}/internal/version.linked={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64]
  - <<: *plugin
    id: others
    skip: '{{ isEnvSet "AMD64_ONLY" }}'
    targets: [linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - files: [LICENSE]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: bin/chart/*.tgz

krews:
  - name: lifeguard
    # The manifest is attached to the release, and sent to no index.
    skip_upload: true
    repository: &repository {owner: crd-lifeguard, name: crd-lifeguard}
    homepage: "https://{{ .ModulePath }}"
    short_description: Diagnose and free what an operator left stuck
    description: |
      Says what is stuck after an operator was removed, and why. Checks whether a
      removal is safe, and cleans up with a backup of whatever it removes.

snapshot:
  version_template: "{{ .Env.VERSION }}"

changelog:
  disable: true

release:
  github: *repository
  prerelease: auto
  header: "[Changes and upgrade steps](https://{{ .ModulePath }}/blob/{{ .Tag }}/CHANGELOG.md)"
  extra_files:
    - glob: bin/chart/*.tgz
    - glob: dist/krew/lifeguard.yaml
