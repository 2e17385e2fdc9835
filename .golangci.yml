version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - gocyclo
    - gosec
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
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
