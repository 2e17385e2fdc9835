.PHONY: help build push snapshot test test-slow explore test-cluster demo lint docs bench soak stress stress-kustomize

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/flux-sharder
	go build -o bin/flux-sharder ./cmd/flux-sharder

# The tool is built and not run with go run, which would leave the commit out of its version.
push: ## Push the image and the chart to REGISTRY=<host/path>, and print what installs them; takes VERSION, ARCHITECTURES and PLAIN_HTTP=1
	@go build -o bin/publish ./tools/publish
	@bin/publish -registry='$(REGISTRY)' $(if $(VERSION),-version='$(VERSION)') $(if $(PLAIN_HTTP),-plain-http='$(PLAIN_HTTP)') \
		$(if $(ARCHITECTURES),-architectures='$(ARCHITECTURES)') pack push

snapshot: ## Build all that a release has in dist/ and bin/release/, and publish nothing; needs goreleaser, syft, helm and kubectl
	VERSION=$$(sed -n 's/^version: //p' config/chart/Chart.yaml) goreleaser release --snapshot --clean --skip=sign

# The suites in test/ build the operator themselves, so Go's test cache would miss a change to it.
GO_TEST = go test -race -count=1 -timeout=20m
# go test starts packages in the order given, and the longest must not be left to run alone at the end.
SLOW = $(addprefix ./test/,integration migration install cli compat e2e lab demo)

test: ## Run the unit tests, the recordings, the simulation and the regression suite, with the race detector
	$(GO_TEST) ./test/regression ./test/simulation $$(go list ./... | grep -vxF $(SLOW:./%=-e flux-sharder/%))

test-slow: ## Run the other suites that have an API server; HELM_CONTROLLER and KUSTOMIZE_CONTROLLER name binaries, and add those against real controllers
	$(GO_TEST) $(SLOW)

FOR ?= 5m
explore: ## Run the simulation with random seeds, and print each that fails; FOR=30m says for how long
	cd test/simulation && go test -timeout=0 -explore=$(FOR)

test-cluster: ## Run the tests in real pods, on a cluster that has Flux; needs CONTEXT=<kubectl context> and REGISTRY=<host/path>
	KUBECONFIG='$(or $(KUBECONFIG),$(HOME)/.kube/config)' go test -v -count=1 -timeout=2h -run '^TestOnACluster$$/$(RUN)' ./test/cluster

demo: build ## Shard a simulated Flux on a local API server; KEEP=1 leaves it running
	go build -o bin/demo ./test/demo
	@bin/demo -operator=bin/flux-sharder $(if $(filter-out 0,$(KEEP)),-keep)

BENCH = bin/bench -operator=bin/flux-sharder -json=bin/bench.json

bench: build ## Measure speed and memory at 1,000, 10,000 and 100,000 releases; HELM_CONTROLLER and KUSTOMIZE_CONTROLLER add what sharding gains
	go build -o bin/bench ./test/bench
	go test -run '^$$' -bench . ./internal/fleet/placement ./internal/kinds/helm
	$(BENCH) scale
	$(BENCH) scale -releases=10000 -values-kib=50
	$(BENCH) scale -releases=100000 -steps=place,new
	$(BENCH) scale -releases=10000 -pools=10 -steps=place,new
	$(if $(HELM_CONTROLLER),$(BENCH) pays)
	$(if $(KUSTOMIZE_CONTROLLER),$(BENCH) kustomize-pays)

soak: build ## Run ten minutes of churn, resizes and shard kills
	go build -o bin/bench ./test/bench
	$(BENCH) soak

stress: build ## Make 2,000 moves between real controllers behind a slow link, after a control with none; needs HELM_CONTROLLER=<binary>
	go build -o bin/bench ./test/bench
	$(BENCH) stress -control -duration=5m
	$(BENCH) stress -duration=30m

stress-kustomize: build ## The same under arriving commits, and once more on a quick link; needs KUSTOMIZE_CONTROLLER=<binary>
	go build -o bin/bench ./test/bench
	$(BENCH) kustomize-stress -control -duration=5m
	$(BENCH) kustomize-stress -duration=30m
	$(BENCH) kustomize-stress -weather=false -lease=35s -resize=20s -duration=30m

lint: ## Run golangci-lint
	golangci-lint run ./...

docs: ## Generate docs/flags.md, docs/metrics.md and docs/events.md
	go test -count=1 ./test/docs -update
