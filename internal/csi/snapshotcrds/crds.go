// Package snapshotcrds holds Kubernetes' own definitions of the VolumeSnapshot kinds, which `make generate`
// takes from the external-snapshotter module.
package snapshotcrds

import (
	"embed"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"keelson.dev/keelson/api/crds"
)

//go:embed *.yaml
var files embed.FS

// All returns a new copy of every definition.
func All() ([]*apiextensionsv1.CustomResourceDefinition, error) { return crds.Read(files) }
