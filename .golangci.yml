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
        object:
          files: ["**/internal/object/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: flux-sharder/, desc: see the map in CONTRIBUTING.md}]
          allow: []
        events:
          files: ["**/internal/events/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object]
        snapshot:
          files: ["**/internal/snapshot/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object]
        handover:
          files: ["**/internal/handover/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object]
        clone:
          files: ["**/internal/clone/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events]
        manifest:
          files: ["**/internal/manifest/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/clone]
        kinds:
          files: ["**/internal/kinds/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/kinds$]
        kube:
          files: ["**/internal/kube/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/kinds$]
        # The phases may import the values above, and no later phase.
        phases:
          files: ["**/internal/fleet/**", "**/internal/handover/**", "**/internal/report/**", "**/internal/usage/**", "**/internal/sources/**", "**/internal/advice/**", "**/internal/clone/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: deciding needs no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: deciding needs no client}
        inventory:
          files: ["**/internal/fleet/inventory/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot]
        autoscale:
          files: ["**/internal/fleet/autoscale/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/events, flux-sharder/internal/fleet/inventory]
        answers:
          files: ["**/internal/fleet/answers/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/fleet/inventory]
        liveness:
          files: ["**/internal/fleet/liveness/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/snapshot, flux-sharder/internal/object, flux-sharder/internal/clone, flux-sharder/internal/fleet/inventory]
        writers:
          files: ["**/internal/fleet/writers/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/snapshot, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness]
        shardstate:
          files: ["**/internal/fleet/shardstate/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness]
        quarantine:
          files: ["**/internal/fleet/quarantine/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/handover, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness, flux-sharder/internal/fleet/shardstate]
        survey:
          files: ["**/internal/fleet/survey/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/handover, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness, flux-sharder/internal/fleet/shardstate]
        isolation:
          files: ["**/internal/fleet/isolation/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/shardstate, flux-sharder/internal/fleet/survey]
        placement:
          files: ["**/internal/fleet/placement/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/shardstate, flux-sharder/internal/fleet/survey, flux-sharder/internal/fleet/isolation]
        idle:
          files: ["**/internal/fleet/idle/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/shardstate, flux-sharder/internal/fleet/survey]
        rollout:
          files: ["**/internal/fleet/rollout/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/events, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness, flux-sharder/internal/fleet/shardstate, flux-sharder/internal/fleet/survey, flux-sharder/internal/fleet/placement]
        provision:
          files: ["**/internal/fleet/provision/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/liveness, flux-sharder/internal/fleet/shardstate, flux-sharder/internal/fleet/survey, flux-sharder/internal/fleet/rollout, flux-sharder/internal/fleet/idle, flux-sharder/internal/fleet/writers]
        # Above the phases. Only cli may import config, operator and report, and only cli and config may import cozystack.
        fleet:
          files: ["**/internal/fleet/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/clone, flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/fleet/]
        usage:
          files: ["**/internal/usage/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/snapshot, flux-sharder/internal/fleet/inventory, flux-sharder/internal/fleet/placement]
        sources:
          files: ["**/internal/sources/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/fleet/inventory]
        advice:
          files: ["**/internal/advice/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/usage, flux-sharder/internal/sources]
        operator:
          files: ["**/internal/operator/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/kinds$, flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/kube, flux-sharder/internal/usage, flux-sharder/internal/sources, flux-sharder/internal/fleet$, flux-sharder/internal/fleet/]
        report:
          files: ["**/internal/report/**", "**/internal/metrics/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/events, flux-sharder/internal/clone, flux-sharder/internal/snapshot, flux-sharder/internal/handover, flux-sharder/internal/usage, flux-sharder/internal/sources, flux-sharder/internal/advice, flux-sharder/internal/fleet$, flux-sharder/internal/fleet/]
        cozystack:
          files: ["**/internal/cozystack/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/kinds/helm, flux-sharder/internal/fleet/placement, flux-sharder/internal/fleet$, flux-sharder/internal/fleet/, flux-sharder/internal/metrics]
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [flux-sharder/internal/object, flux-sharder/internal/clone, flux-sharder/internal/manifest, flux-sharder/internal/kinds$, flux-sharder/internal/kinds/helm, flux-sharder/internal/cozystack, flux-sharder/internal/fleet$, flux-sharder/internal/fleet/]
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
