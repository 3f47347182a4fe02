// Package model holds what follows from the spec of a GlusterFS cluster alone. It needs no Linux, so the operator and
// the command line share it.
package model

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/kit"
)

const (
	// DriverName is what a StorageCluster's spec.driver says for GlusterFS.
	DriverName = "glusterfs"
	// DaemonType is that of the one daemon on each node, which starts the node's bricks.
	DaemonType = "glusterd"
)

// Driver is the part of the driver that needs no cluster. It implements estimate.Model.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return DriverName }

// DaemonTypes implements driver.Driver.
func (Driver) DaemonTypes() []string { return []string{DaemonType} }

// StorageDaemon implements driver.Driver.
func (Driver) StorageDaemon() string { return DaemonType }

// DiskAbilities implements driver.DiskUser.
func (Driver) DiskAbilities() driver.DiskAbilities { return driver.DiskAbilities{Groups: true} }

// CheckSpec implements driver.Checker.
func (Driver) CheckSpec(spec *v1alpha1.StorageClusterSpec) error {
	if n := spec.Network; n.Mode == v1alpha1.PodNetwork || n.Family == corev1.IPv6Protocol || len(n.ClusterCIDRs) > 0 {
		return kit.Stalled("NotOffered", "The driver glusterfs runs on one IPv4 network of the nodes. Of spec.network, it takes only publicCIDRs")
	}
	return nil
}

// Requests implements estimate.Model.
func (Driver) Requests(profile v1alpha1.Profile, _ string) corev1.ResourceList {
	memory := "1Gi"
	if profile == v1alpha1.ProfileSmall {
		memory = "128Mi"
	}
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse(memory)}
}

// CheckDirectory implements estimate.Model. Any size will do.
func (Driver) CheckDirectory(int64) error { return nil }

// Needs implements estimate.Model. A node joins the trusted pool only once it has a device.
func (Driver) Needs(c estimate.Cluster) (daemons []estimate.Daemons, _ error) {
	for _, node := range c.Nodes {
		daemons = append(daemons, estimate.Daemons{Type: DaemonType, Count: min(len(node.Devices), 1), Node: node.Name})
	}
	return daemons, nil
}

// Replicas returns the number of bricks that a layout asks for.
func Replicas(layout v1alpha1.Layout) int {
	return int(cmp.Or(layout.Replicas, v1alpha1.DefaultReplicas))
}

// CheckFilesystem returns kit.Stalled if a Filesystem asks for what the driver does not offer.
func CheckFilesystem(fs *v1alpha1.Filesystem) error {
	return driver.RefuseFields(DriverName, fs, "replicas", "failureDomain", "deviceClass")
}

// Shape implements estimate.Model. It takes the worst case: half of the replicas serve only if the first is among them.
func (Driver) Shape(object kit.Object, layout v1alpha1.Layout) (estimate.Shape, error) {
	fs, ok := object.(*v1alpha1.Filesystem)
	if !ok {
		return estimate.Shape{}, errors.New("the driver glusterfs offers only Filesystems")
	}
	return estimate.Shape{Width: Replicas(layout), Needed: 1, Serving: Replicas(layout)/2 + 1}, CheckFilesystem(fs)
}

// Usable implements estimate.Model.
func (Driver) Usable(domains [][]int64, s estimate.Shape) int64 {
	return estimate.LargestMirror(domains, s)
}
