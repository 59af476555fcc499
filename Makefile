VERSION ?= $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
GOLANGCI_LINT ?= go tool -modfile=test/tools/lint/go.mod golangci-lint
FUZZTIME ?= 1m
# The tests of whole refusals, which also run on the oldest Kubernetes.
REFUSALS := Is(Refused)?Whole|TwoAPIServers|NoExpression|DeletingABundle|GuardThatIsOff
UNITS = $$(go list ./... | grep -v /test/)
SUITES := test test-corpus test-stories test-large test-race test-platforms test-node test-gitops

# The image is built the same way, so every target shares one build cache.
export CGO_ENABLED ?= 0
export GOFLAGS += -trimpath
export VERSION

.PHONY: help build demo lint tools test-all $(SUITES) bench fuzz image deploy deploy-kind dist release

help: ## Print this help
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build the server and the plugin into bin/
	go build -ldflags '-X $(shell go list -m)/internal/version.linked=$(VERSION)' -o bin/ ./cmd/...

demo: ## Show the bug and its cure on a throwaway cluster
	@echo 'Compiling the demo; the first time this takes a few minutes'
	@go build -o bin/demo ./test/demo
	@bin/demo

test: ## Run the unit tests, and the end-to-end tests on a real API server
	go run ./test/tools
	go test -count=1 -timeout=40m -parallel=4 ./...

lint: ## Run go vet and golangci-lint on all code
	go vet -tags=node,gitops,slow ./...
	$(GOLANGCI_LINT) run

tools: ## Build ahead what the slower suites need
	go run ./test/tools node promtool gitops
	CGO_ENABLED=1 go test -race -run='^$$' $(UNITS) >/dev/null

test-all: ## Run every suite in turn, also after one has failed: make test-all [WITHOUT=test-node]
	$(MAKE) --keep-going --jobs=1 $(filter-out $(WITHOUT),$(SUITES))

test-corpus: ## Run only the conversion trials: make test-corpus CRD_CORPUS=folder
	go test -count=1 -timeout=40m -parallel=4 -tags=slow -run='^TestEveryCRD' ./test/e2e

test-stories: ## Run the longer stories on a real API server
	go test -count=1 -timeout=40m -parallel=4 -tags=slow -run='^TestStory' ./test/e2e

test-large: ## Test many removals at once, a large cluster, and large objects under the chart's memory limit (Linux)
	go test -count=1 -timeout=40m -tags=slow -run='^TestLarge' -v ./test/e2e
	go test -count=1 -timeout=40m -tags=slow -run='RoundTrip' -v ./test/sim

test-race: ## Run the unit tests, and the server under random faults, with the race detector
	CGO_ENABLED=1 go test -race $(UNITS)
	LIFEGUARD_RACE=true go test -count=1 -timeout=40m -tags=slow -run='^TestChaos' ./test/e2e

test-platforms: ## Test with two API servers, lost objects, unreachable pods, long waits, Prometheus and Kubernetes 1.30
	go test -count=1 -timeout=40m -parallel=8 -tags=slow -run='^Test(Platform|Waiting)' -v ./test/e2e
	LIFEGUARD_KUBERNETES=1.30 go test -count=1 -timeout=40m -parallel=4 -tags=slow -run='$(REFUSALS)' ./test/e2e

test-node: ## Test the image and the packaged chart on real pods (Linux, root)
	go test -count=1 -timeout=40m -tags=node -v ./test/node

# Argo CD rebuilds its cache for each new CRD. With more tests at once, verdicts time out on two cores.
test-gitops: ## Test beside the real controllers of Argo CD and Flux, and under OpenTofu (Linux)
	go test -count=1 -timeout=40m -parallel=2 -tags=gitops ./test/gitops

bench: ## Measure lifeguard beside the real policy-controller (Linux): make bench [BENCH="rest guard scale"]
	go run ./test/bench $(BENCH)

fuzz: ## Fuzz the readers of untrusted input, for FUZZTIME each
	go test -run='^$$' -fuzz=FuzzReview -fuzztime=$(FUZZTIME) -fuzzminimizetime=50x ./conversion
	go test -run='^$$' -fuzz=FuzzAnnotation -fuzztime=$(FUZZTIME) -fuzzminimizetime=50x ./conversion/view
	go test -run='^$$' -fuzz=FuzzMembers -fuzztime=$(FUZZTIME) -fuzzminimizetime=50x ./conversion/rawjson
	go test -run='^$$' -fuzz=FuzzRecord -fuzztime=$(FUZZTIME) -fuzzminimizetime=50x ./internal/owner/helm

image: ## Build and push the image, without Docker: make image IMAGE=repository:tag
	@deploy/image.sh

deploy: ## Install or upgrade the chart: make deploy CONTEXT=name IMAGE=repository:tag
	@deploy/deploy.sh

deploy-kind: ## Create a kind cluster with lifeguard and sigstore's policy-controller
	@deploy/kind.sh

dist: ## Build the plugin archives, a krew manifest and the chart into dist/
	@deploy/release.sh dist

release: ## Publish the tag that is checked out: make release REGISTRY=host/path
	@deploy/release.sh publish $(RELEASE_FLAGS)
