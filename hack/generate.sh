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

snapshotter=github.com/kubernetes-csi/external-snapshotter/client/v8
go mod download $snapshotter
install -m 644 "$(go list -m -f '{{.Dir}}' $snapshotter)"/config/crd/snapshot.*.yaml internal/csi/snapshotcrds/

# A failure must leave the old page in place.
reference=$(go run -tags pacific,netgo,osusergo,grpcnotrace ./hack/apiref)
printf '%s\n' "$reference" >docs/api.md
