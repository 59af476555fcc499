version: "2"
run:
  build-tags: [node, gitops, slow]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - gocyclo
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/(decide|model)/
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocyclo:
      min-complexity: 15
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|v1\.Now|metav1\.Now)$
          msg: a decision is given the time
    # The folder rules: each lists the packages of this module that a folder may import. Tests may
    # import any. The server may import all but the plugin, so its rule gives the others their short names.
    depguard:
      rules:
        server:
          list-mode: lax
          files: ["**/internal/server/**", "!$test"]
          deny: &module
            - pkg: github.com/crd-lifeguard/crd-lifeguard/
              desc: see the layout in docs/development.md
          allow:
            - &certs github.com/crd-lifeguard/crd-lifeguard/certs
            - &conversion github.com/crd-lifeguard/crd-lifeguard/conversion$
            - &adoption github.com/crd-lifeguard/crd-lifeguard/conversion/adoption
            - &controller github.com/crd-lifeguard/crd-lifeguard/conversion/controller
            - &rawjson github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson
            - &view github.com/crd-lifeguard/crd-lifeguard/conversion/view
            - &backup github.com/crd-lifeguard/crd-lifeguard/internal/backup
            - &cluster github.com/crd-lifeguard/crd-lifeguard/internal/cluster
            - &config github.com/crd-lifeguard/crd-lifeguard/internal/config
            - &decide github.com/crd-lifeguard/crd-lifeguard/internal/decide
            - &httpbody github.com/crd-lifeguard/crd-lifeguard/internal/httpbody
            - &kube github.com/crd-lifeguard/crd-lifeguard/internal/kube
            - &metrics github.com/crd-lifeguard/crd-lifeguard/internal/metrics
            - &model github.com/crd-lifeguard/crd-lifeguard/internal/model
            - &names github.com/crd-lifeguard/crd-lifeguard/internal/names
            - &owner github.com/crd-lifeguard/crd-lifeguard/internal/owner
            - &pipeline github.com/crd-lifeguard/crd-lifeguard/internal/pipeline
            - &progress github.com/crd-lifeguard/crd-lifeguard/internal/progress
            - &text github.com/crd-lifeguard/crd-lifeguard/internal/text
            - &version github.com/crd-lifeguard/crd-lifeguard/internal/version
            - &yamldoc github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc
            - &webhook github.com/crd-lifeguard/crd-lifeguard/webhook$
            - &fence github.com/crd-lifeguard/crd-lifeguard/webhook/fence
            - &guard github.com/crd-lifeguard/crd-lifeguard/webhook/guard
            - &holds github.com/crd-lifeguard/crd-lifeguard/webhook/holds
            - &match github.com/crd-lifeguard/crd-lifeguard/webhook/match
            - &inforce github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce
            - &registration github.com/crd-lifeguard/crd-lifeguard/webhook/registration
        # No client, and no context.
        pure:
          list-mode: strict
          files: ["**/internal/{decide,model}/**", "!$test"]
          allow:
            - cmp$
            - crypto/sha256$
            - errors$
            - fmt$
            - maps$
            - reflect$
            - slices$
            - strings$
            - time$
            - golang.org/x/net/publicsuffix
            - k8s.io/api/
            - k8s.io/apimachinery/pkg/api
            - k8s.io/apimachinery/pkg/labels
            - k8s.io/apimachinery/pkg/runtime/schema
            - k8s.io/apimachinery/pkg/types
            - k8s.io/apimachinery/pkg/util/sets
            - k8s.io/apimachinery/pkg/util/validation
            - k8s.io/apiextensions-api/pkg/apis/
            - k8s.io/apiserver/pkg/authentication/
            - k8s.io/utils/ptr
            - *config
            - *decide
            - *model
            - *names
            - *text
        cmd:
          list-mode: lax
          files: ["**/cmd/**", "!$test"]
          deny: *module
          allow: [*config, *names, *version, github.com/crd-lifeguard/crd-lifeguard/internal/server, github.com/crd-lifeguard/crd-lifeguard/internal/cli$]
        certs:
          list-mode: lax
          files: ["**/certs/**", "!$test"]
          deny: *module
          allow: [*kube, *config, *names]
        webhook:
          list-mode: lax
          files: ["**/webhook/{*.go,match/*.go}", "!$test"]
          deny: *module
          allow: [*owner, *httpbody, *metrics, *names, *text]
        guard:
          list-mode: lax
          files: ["**/webhook/guard/**", "!$test"]
          deny: *module
          allow: [*webhook, *registration, *pipeline, *backup, *decide, *owner, *cluster, *kube, *model, *config, *metrics, *names, *text]
        holds:
          list-mode: lax
          files: ["**/webhook/holds/**", "!$test"]
          deny: *module
          allow: [*match, *decide, *kube, *names, *text]
        fence:
          list-mode: lax
          files: ["**/webhook/fence/**", "!$test"]
          deny: *module
          allow: [*webhook, *registration, *view, *cluster, *kube, *model, *metrics, *names, *text]
        registration:
          list-mode: lax
          files: ["**/webhook/registration/**", "!$test"]
          deny: *module
          allow: [*holds, *match, *adoption, *decide, *owner, *cluster, *inforce, *kube, *model, *config, *metrics, *names, *text, *version]
        conversion:
          list-mode: lax
          files: ["**/conversion/*.go", "!$test"]
          deny: *module
          allow: [*view, *rawjson, *adoption, *decide, *kube, *model, *httpbody, *metrics, *names, *text]
        view:
          list-mode: lax
          files: ["**/conversion/{view,rawjson}/**", "!$test"]
          deny: *module
          allow: [*rawjson, *names]
        adoption:
          list-mode: lax
          files: ["**/conversion/adoption/**", "!$test"]
          deny: *module
          allow: [*decide, *kube, *model, *names]
        controller:
          list-mode: lax
          files: ["**/conversion/controller/**", "!$test"]
          deny: *module
          allow: [*adoption, *decide, *cluster, *backup, *kube, *model, *config, *metrics, *names, *text]
        operator:
          list-mode: lax
          files: ["**/internal/decide/{operator,graph}/**", "!$test"]
          deny: *module
          allow: [*model, *config, *names]
        impact-and-orphan:
          list-mode: lax
          files: ["**/internal/decide/{impact,orphan}/**", "!$test"]
          deny: *module
          allow: [github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator, github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph, *model, *config, *text]
        verdict:
          list-mode: lax
          files: ["**/internal/decide/verdict/**", "!$test"]
          deny: *module
          allow: [github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact, *model, *names, *text]
        removal:
          list-mode: lax
          files: ["**/internal/decide/removal/**", "!$test"]
          deny: *module
          allow: [github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict, *model, *names, *text]
        pipeline:
          list-mode: lax
          files: ["**/internal/pipeline/**", "!$test"]
          deny: *module
          allow: [*decide, *owner, *cluster, *kube, *model, *config, *names, *text]
        owner:
          list-mode: lax
          files: ["**/internal/owner/**", "!$test"]
          deny: *module
          allow: [*owner, *model, *names, *text]
        cluster:
          list-mode: lax
          files: ["**/internal/cluster/**", "!$test"]
          deny: *module
          allow: [*adoption, *view, *rawjson, *decide, *owner, *cluster, *kube, *model, *config, *names, *progress, *text]
        backup:
          list-mode: lax
          files: ["**/internal/backup/**", "!$test"]
          deny: *module
          allow: [github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects, *rawjson, *kube, *model, *names]
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *module
          allow: [github.com/crd-lifeguard/crd-lifeguard/internal/cli, *inforce, *adoption, *view, *pipeline, *decide, *owner, *cluster, *backup, *kube, *model, *config, *names, *progress, *text, *version, *yamldoc]
        leaves:
          list-mode: lax
          files: ["**/internal/{kube,model,config,names,text,version,metrics,httpbody,progress,yamldoc}/**", "!$test"]
          deny: *module
          allow: [*model, *names, *text, *yamldoc]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/crd-lifeguard/crd-lifeguard]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
