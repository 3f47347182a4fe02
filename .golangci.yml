version: "2"
run:
  build-tags: [pacific, netgo, osusergo, grpcnotrace, apiserver, lab]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [keelson.dev/keelson]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
