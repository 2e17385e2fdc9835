version: "2"
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - gocyclo
    - gosec
    - lll
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        # Each package may import the ones of ours that its rule names, and no other. Its tests may import any.
        base:
          files: ["**/internal/object/**", "**/internal/timing/**", "**/internal/version/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: flux-sharder/, desc: see the map in CONTRIBUTING.md}]
          allow: [flux-sharder/internal/timing]
        values:
          files: ["**/internal/events/**", "**/internal/snapshot/**", "**/internal/handover/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
        clone:
          files: ["**/internal/clone/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
        kinds:
          files: ["**/internal/kinds/**", "**/internal/manifest/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/clone
            - flux-sharder/internal/kinds$
        kube:
          files: ["**/internal/kube/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/clone
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/kinds$
        shards:
          files: ["**/internal/fleet/shards/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
        # These rules know of each other only through the shards' records.
        rules:
          files: ["**/internal/fleet/{inventory,answers,liveness,writers,quarantine,survey,downloads,states,stopping,provision,autoscale}/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet/shards
            - flux-sharder/internal/fleet/inventory
        placement:
          files: ["**/internal/fleet/{isolation,placement,rollout}/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet/shards
            - flux-sharder/internal/fleet/inventory
            - flux-sharder/internal/fleet/survey
            - flux-sharder/internal/fleet/isolation
            - flux-sharder/internal/fleet/placement
        fleet:
          files: ["**/internal/fleet/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet/
        measuring:
          files: ["**/internal/usage/**", "**/internal/sources/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet/shards
            - flux-sharder/internal/fleet/inventory
            - flux-sharder/internal/fleet/placement
        advice:
          files: ["**/internal/advice/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/usage
            - flux-sharder/internal/sources
        report:
          files: ["**/internal/report/**", "**/internal/metrics/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet
            - flux-sharder/internal/usage
            - flux-sharder/internal/sources
            - flux-sharder/internal/advice
        controller:
          files: ["**/internal/controller/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/fleet
            - flux-sharder/internal/usage
            - flux-sharder/internal/sources
            - flux-sharder/internal/kinds$
            - flux-sharder/internal/kube
        cozystack:
          files: ["**/internal/cozystack/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/kinds/helm
            - flux-sharder/internal/fleet
            - flux-sharder/internal/metrics
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - flux-sharder/internal/object
            - flux-sharder/internal/timing
            - flux-sharder/internal/events
            - flux-sharder/internal/snapshot
            - flux-sharder/internal/handover
            - flux-sharder/internal/clone
            - flux-sharder/internal/manifest
            - flux-sharder/internal/kinds$
            - flux-sharder/internal/kinds/helm
            - flux-sharder/internal/cozystack
            - flux-sharder/internal/fleet
        pure:
          files: ["**/internal/{fleet,handover,report,usage,sources,advice,clone}/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: deciding needs no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: deciding needs no client}
        helm:
          files: ["**/internal/**", "!**/internal/kinds/helm/**", "!$test"]
          deny: [{pkg: github.com/fluxcd/helm-controller, desc: only kinds/helm knows Helm}]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTicker|NewTimer)|clock\.RealClock|(meta)?v1\.Now(Micro)?)$
          msg: only cli reads the wall clock, and hands it in
    gocognit:
      min-complexity: 18
    lll:
      line-length: 130
    gocyclo:
      min-complexity: 15
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Tests and their harness run programs and read files whose names they chose themselves.
      # A cached finding keeps the path of the checkout that it was made in.
      - path: ((^|/)test/|_test\.go$)
        linters: [gosec]
        text: "G(204|304|702|703)"
      # A table of test cases reads best with one case to a line.
      - path: ((^|/)(test|tools)/|_test\.go$)
        linters: [gocognit, lll]
      - path: ((^|/)test/|_test\.go$|internal/cli/)
        linters: [forbidigo]
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
