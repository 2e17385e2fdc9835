VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

.PHONY: help build test demo lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/flux-sharder
	go build -ldflags "-X flux-sharder/internal/cli.Version=$(VERSION)" -o bin/flux-sharder ./cmd/flux-sharder

# The suites in test/ build the operator themselves, so Go's test cache would miss a change to it.
test: ## Run all tests with the race detector; HELM_CONTROLLER=<binary> adds those against real controllers
	go test -race -count=1 -timeout=20m ./...

demo: build ## Shard a simulated Flux on a local API server; KEEP=1 leaves it running
	go build -o bin/demo ./test/demo
	@bin/demo -operator=bin/flux-sharder $(if $(filter-out 0,$(KEEP)),-keep)

lint: ## Run golangci-lint
	golangci-lint run ./...
