VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# The image's repository, without a tag: the tag is VERSION.
IMAGE ?= flux-sharder
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
DIST ?= dist

.PHONY: help build test test-slow explore test-cluster demo lint docs dist dist-archives dist-image dist-manifests bench soak stress stress-kustomize

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/flux-sharder
	go build -ldflags "-X flux-sharder/internal/cli.Version=$(VERSION)" -o bin/flux-sharder ./cmd/flux-sharder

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

test-cluster: ## Run the tests in real pods, on a cluster that has Flux; needs CONTEXT=<kubectl context> and IMAGE=<repository:tag>
	KUBECONFIG='$(or $(KUBECONFIG),$(HOME)/.kube/config)' IMAGE='$(IMAGE)' go test -v -count=1 -timeout=2h -run '^TestOnACluster$$/$(RUN)' ./test/cluster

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

dist: ## Build the image, archives, checksums, the chart and install.yaml in dist/; takes VERSION, IMAGE and PLATFORMS
	@case '$(notdir $(IMAGE))' in *[:@]*) echo 'IMAGE takes no tag or digest: the tag is VERSION' >&2; exit 2;; esac
	rm -rf $(STAGE) $(DIST)/flux-sharder[-_]* $(DIST)/install.yaml $(DIST)/checksums.txt
	@$(MAKE) --no-print-directory dist-manifests dist-archives $(if $(ARCHITECTURES),dist-image) VERSION='$(VERSION)'
	rm -rf $(STAGE)
	cd $(DIST) && $(SHA256) flux-sharder[-_]* install.yaml > checksums.txt

STAGE = $(DIST)/.stage
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
tool = $(or $(and $(KUBEBUILDER_ASSETS),$(wildcard $(KUBEBUILDER_ASSETS)/$(1))),$(1))
# A chart's version must be semantic, and an image's tag cannot have a plus sign.
CHART_VERSION = $(shell echo '$(VERSION)' | sed -E -e 's/^v?([0-9]+\.[0-9]+\.[0-9]+)/\1/' -e t -e 's/^/0.0.0-g/')
TAG = $(subst +,_,$(VERSION))
ARCHITECTURES = $(patsubst linux/%,%,$(filter linux/%,$(PLATFORMS)))
RELEASE_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X flux-sharder/internal/cli.Version=$(VERSION)"

dist-manifests:
	mkdir -p $(STAGE)
	cp -R config $(STAGE)/
	sed 's|^  repository: flux-sharder$$|  repository: $(IMAGE)|' config/chart/values.yaml > $(STAGE)/config/chart/values.yaml
	$(call tool,helm) package $(STAGE)/config/chart --version '$(CHART_VERSION)' --app-version '$(TAG)' --destination $(DIST)
	printf 'resources: [config/default]\nimages: [{name: flux-sharder, newName: "%s", newTag: "%s"}]\n' '$(IMAGE)' '$(TAG)' > $(STAGE)/kustomization.yaml
	$(call tool,kubectl) kustomize $(STAGE) > $(DIST)/install.yaml

dist-image: ## Build only the image, as an OCI archive in dist/ for the Linux ones of PLATFORMS; needs no container engine
	rm -rf $(STAGE)/image
	@set -e; for arch in $(ARCHITECTURES); do \
		echo "building the image for $$arch"; \
		GOOS=linux GOARCH=$$arch $(RELEASE_BUILD) -o $(STAGE)/image/$$arch ./cmd/flux-sharder; \
	done
	go run ./tools/image '$(IMAGE):$(TAG)' $(STAGE)/image/layout $(foreach a,$(ARCHITECTURES),$(a)=$(STAGE)/image/$(a))
	tar -cf '$(DIST)/flux-sharder_$(VERSION)_image.tar' -C $(STAGE)/image/layout oci-layout index.json blobs
	rm -rf $(STAGE)/image

# kubectl finds a plugin, and its completion, by the name of the file. A zip file cannot hold links.
dist-archives:
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=flux-sharder_$(VERSION)_$${os}_$$arch; \
		echo "building $$name"; \
		mkdir -p $(STAGE)/$$name; \
		cp LICENSE $(STAGE)/$$name/; \
		GOOS=$$os GOARCH=$$arch $(RELEASE_BUILD) -o $(STAGE)/$$name/ ./cmd/flux-sharder; \
		(cd $(STAGE)/$$name; if [ $$os = windows ]; then \
			cp flux-sharder.exe kubectl-flux_sharder.exe; \
			zip -q ../../$$name.zip *; \
		else \
			ln -s flux-sharder kubectl-flux_sharder; \
			ln -s flux-sharder kubectl_complete-flux_sharder; \
			tar -czf ../../$$name.tar.gz *; \
		fi); \
	done
