// Package estimate is the contract for predicting what a driver's cluster would be like without running it: which
// daemons it would need, how much it could store, and which failures it would survive.
//
// Each of Keelson's drivers has a Model in a package that needs neither cgo nor Linux. The driver embeds it, and the
// command line imports it, so `keelson plan` and the operator use the same code.
package estimate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// Model describes one driver. It may also implement driver.Checker and Addressed.
type Model interface {
	// Name, DaemonTypes and StorageDaemon are those of driver.Driver.
	Name() string
	DaemonTypes() []string
	StorageDaemon() string
	// Requests returns what a profile requests for one type of daemon.
	Requests(profile v1alpha1.Profile, daemonType string) corev1.ResourceList
	// CheckDirectory says why a directory of this size cannot be used.
	CheckDirectory(bytes int64) error
	// Needs lists the daemons of a cluster. With an error, it still returns those that could run.
	Needs(c Cluster) ([]Daemons, error)
	// Shape says how a Pool, a Filesystem or an ObjectStore with this layout is stored, or why the driver refuses it.
	Shape(object kit.Object, layout v1alpha1.Layout) (Shape, error)
	// Usable returns how much data fits, given the sizes of the devices in each of at least Width failure domains.
	Usable(domains [][]int64, s Shape) int64
}

// Addressed is implemented by a Model whose clients first talk to daemons that keep their addresses. With it,
// `keelson doctor` can try such a daemon also while it has no pod.
type Addressed interface {
	// Entry returns the type of those daemons, and what each says first on a new connection.
	Entry() (daemonType, greeting string)
	// AddressIn finds a daemon's host and port in its driver.Daemon.Files, or returns nothing.
	AddressIn(files map[string][]byte) string
	// AddressesElsewhere finds the hosts and ports of an external cluster's daemons in its driver.Identity.State.
	AddressesElsewhere(state []byte) []string
}

// Cluster is a cluster as it would be, with the devices that it would have on its nodes.
type Cluster struct {
	Spec        *v1alpha1.StorageClusterSpec
	Nodes       []driver.Node
	Filesystems []v1alpha1.Filesystem
	Stores      []v1alpha1.ObjectStore
}

// Hosts returns the nodes that could have a type of daemon.
func (c Cluster) Hosts(daemonType string) (hosts []driver.Node) {
	for _, node := range c.Nodes {
		if _, fits := node.Fit[daemonType]; fits {
			hosts = append(hosts, node)
		}
	}
	return hosts
}

// Daemons are pods of one type that request the same.
type Daemons struct {
	Type  string
	Count int
	// Node is set if they must run on that node, because its devices are theirs.
	Node string
	// For names their Filesystem or ObjectStore, if they have one. Options are that object's.
	For     string
	Options v1alpha1.DaemonOptions
	// Quorum is true if the cluster serves only while more than half of them are up.
	Quorum bool
}

// Shape is how a driver lays data out.
type Shape struct {
	// Width is the number of replicas or chunks. Needed of them hold all the data, and Serving of them take writes.
	Width, Needed, Serving int
	// MetadataReplicas is zero if the metadata lies with the data.
	MetadataReplicas int
}

// Device is a disk or a directory, with all that a layout can choose it by. A name that is unknown is empty.
type Device struct {
	ID, Node, Rack, Zone string
	Class                v1alpha1.DeviceClass
	Bytes                int64
}

// ClassOf returns the class of a device: the one that the spec gives its node, or else that of its hardware.
func ClassOf(given v1alpha1.DeviceClass, rotational bool) v1alpha1.DeviceClass {
	if rotational {
		return cmp.Or(given, "hdd")
	}
	return cmp.Or(given, "ssd")
}

// Domain names the failure domain that the device is in. It is empty if the device's node lacks the label for that.
func (d Device) Domain(kind v1alpha1.FailureDomain) string {
	switch {
	case kind == v1alpha1.DomainDisk:
		return d.Node + "/" + d.ID
	case kind == v1alpha1.DomainZone:
		return d.Zone
	case kind == v1alpha1.DomainRack && d.Rack == "":
		return ""
	case kind == v1alpha1.DomainRack:
		return d.Zone + "/" + d.Rack
	}
	return d.Node
}

// LargestMirror is Model.Usable for a driver that keeps each replica whole on one device.
func LargestMirror(domains [][]int64, s Shape) int64 {
	largest := make([]int64, len(domains))
	for i, devices := range domains {
		largest[i] = slices.Max(devices)
	}
	slices.Sort(largest)
	return largest[len(largest)-s.Width]
}
