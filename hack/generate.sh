#!/bin/sh
# Writes the generated files. The argument is controller-gen.
set -eu
cd "$(dirname "$0")/.."
PATH=$(hack/go.sh env GOROOT)/bin:$PATH
rm -f api/crds/*.yaml internal/csi/snapshotcrds/*.yaml
"$1" object crd paths=./api/v1alpha1 output:crd:dir=api/crds

# The stock pattern for a quantity admits some, such as 1e1.5, that Go cannot parse, and one such object
# makes every list of its kind fail.
sed -i 's/pattern: ^(\\+|-)?((\[0-9\]+(.*$/pattern: ^[0-9]{1,19}(\\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$/' api/crds/*.yaml

# The API server answers a value that misses a pattern with the regular expression. Of two alternatives it quotes only
# the first, so that one is an example in words, which the last clause keeps from ever being accepted.
explain() {
  sed -i -E "s,^( *)pattern: (\\^$1.*)$,\\1allOf:\\n\\1- anyOf:\\n\\1  - pattern: $2\\n\\1  - pattern: \\2\\n\\1  not: {pattern: $2\\, not: {maxLength: 0}}," api/crds/*.yaml
}
explain '\[0-9\]' 'a size such as 500Mi or 2Ti'
explain '\[a-z0-9\]' 'a node name in lower case such as worker-1'
explain /dev/ 'a path without spaces such as /dev/sdb'

snapshotter=github.com/kubernetes-csi/external-snapshotter/client/v8
go mod download $snapshotter
install -m 644 "$(go list -m -f '{{.Dir}}' $snapshotter)"/config/crd/*snapshot.*.yaml internal/csi/snapshotcrds/

# A failure must leave the old page in place.
reference=$(go run -tags pacific,netgo,osusergo,grpcnotrace ./hack/apiref)
printf '%s\n' "$reference" >docs/api.md
