// Package snapshotcrds holds Kubernetes' own definitions of the VolumeSnapshot and VolumeGroupSnapshot kinds, which
// `make generate` takes from the external-snapshotter module.
package snapshotcrds

import (
	"embed"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"keelson.dev/keelson/api/crds"
)

//go:embed *.yaml
var files embed.FS

// All returns a new copy of every definition.
func All() ([]*apiextensionsv1.CustomResourceDefinition, error) { return crds.Read(files) }

// ByGroup returns those for snapshots and those for groups of snapshots. A cluster may have either without the other.
func ByGroup() (snapshots, groups []*apiextensionsv1.CustomResourceDefinition, err error) {
	all, err := All()
	for _, definition := range all {
		if definition.Spec.Group == snapshotv1.GroupName {
			snapshots = append(snapshots, definition)
		} else {
			groups = append(groups, definition)
		}
	}
	return snapshots, groups, err
}
