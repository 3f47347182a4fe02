package driver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// Cluster is a StorageCluster as a driver sees it.
type Cluster struct {
	Name     string
	Spec     v1alpha1.StorageClusterSpec
	Identity Identity
	// TakingOver is true while another operator may still run some of the daemons, or take them back. The core starts
	// none of those. The driver should move no data, and replace no daemon or key.
	TakingOver bool
	// DiskKeys are set for Plan and Daemons. The first is the present key of spec.encryption, and devices may still have any
	// of the others. There are none until the core has read that key.
	DiskKeys []DiskKey
}

// Node is a Kubernetes node as one cluster sees it.
type Node struct {
	Name    string
	Address string
	// Zone and Rack come from the node's labels, and may be empty.
	Zone, Rack string
	// Ready is true if the node is up and accepts new pods.
	Ready bool
	// Up is true while the node answers. Cordoned is true while it is cordoned, as it is for a drain.
	Up, Cordoned bool
	// Since is when the node last came up or went down.
	Since time.Time
	// Fit has an entry for each type of daemon that the spec's placement allows on this node. A node with a higher
	// value is preferred.
	Fit map[string]int64
	// Tainted lists the types of daemon that are missing from Fit only because of a NoSchedule taint. A daemon of such
	// a type that is already on the node may stay.
	Tainted []string

	// Devices are the disks and directories that carry the cluster's label.
	Devices []v1alpha1.Device
	// DeviceClass is the class that the spec gives to those devices, if any.
	DeviceClass v1alpha1.DeviceClass
	// ClaimSet names the volumes that stand in for the node's disks and its StateDir, if it has such. They may move to another
	// node, all together.
	ClaimSet string
	// Specs are keyed by the IDs of those devices whose disks the spec selects, or that are to be rebuilt.
	Specs map[string]DeviceSpec

	// Kernel is the release of the node's kernel, and Clients are the results of each NodeDriver's Clients. Both are
	// empty until the node's agent has reported.
	Kernel  string
	Clients []v1alpha1.VolumeClient
	// State names the directories in the node's StateDir that are not empty. It is valid only if Reported is true.
	State    []string
	Reported bool
	// Logins holds the result of NodeDriver.Login for each of the cluster's volumes that the node has mounted. They
	// tell a driver which of its credentials are still in use.
	Logins []string
	// Mounts is nil until the agent has reported on the node's mounts, which it does only for a LoginRequirer.
	Mounts *v1alpha1.MountReport
	// Restarting names the daemons, such as osd.3, that the core is restarting on this node. It is set for Observe,
	// and for Retire while a device is to be rebuilt. No other restart then begins until Retire has returned.
	Restarting []string
}

// Resources returns the requests and limits for a type of daemon. It starts from the profile's requests, and overrides
// them with the amounts in the spec.
func (c *Cluster) Resources(daemonType string, profile corev1.ResourceList) corev1.ResourceRequirements {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	for _, key := range []string{v1alpha1.AllDaemons, daemonType} {
		maps.Copy(requests, c.Spec.Resources[key].Requests)
		maps.Copy(limits, c.Spec.Resources[key].Limits)
	}
	// Invalid amounts are ignored. The status of the object that has one says so.
	maps.DeleteFunc(requests, v1alpha1.IsInvalidAmount)
	maps.DeleteFunc(limits, v1alpha1.IsInvalidAmount)
	for name, amount := range profile {
		if _, given := requests[name]; given {
			continue
		}
		// Kubernetes refuses a request above the limit.
		if limit, ok := limits[name]; ok && limit.Cmp(amount) < 0 {
			amount = limit
		}
		requests[name] = amount
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

// With returns a copy of the cluster in which an object's own options replace the entries for a type of daemon.
func (c *Cluster) With(options v1alpha1.DaemonOptions, daemonType string) *Cluster {
	with := *c
	with.Spec.Profile = cmp.Or(options.Profile, c.Spec.Profile)
	if options.Resources != nil {
		with.Spec.Resources = withEntry(c.Spec.Resources, daemonType, *options.Resources)
	}
	if options.Placement != nil {
		with.Spec.Placement = withEntry(c.Spec.Placement, daemonType, *options.Placement)
	}
	if options.Annotations != nil {
		with.Spec.Annotations = withEntry(c.Spec.Annotations, daemonType, options.Annotations)
	}
	return &with
}

func withEntry[T any](entries map[string]T, key string, value T) map[string]T {
	with := map[string]T{}
	maps.Copy(with, entries)
	with[key] = value
	return with
}

// IdentityFile is the name of an encoded Identity, both in its Secret and in a node's state directory.
const IdentityFile = "identity.json"

const identityFormat = 1

// Identity holds a cluster's ID and its driver's state, which together let Keelson manage the cluster. The core keeps
// it in a Secret. The driver's daemons keep copies on their nodes, from which the core recovers it if Kubernetes loses
// the Secret.
type Identity struct {
	Cluster string `json:"cluster"`
	Driver  string `json:"driver"`
	ID      string `json:"id"`
	// Epoch increases with each change, so the copy with the highest Epoch is the newest.
	Epoch int64 `json:"epoch"`
	// Adopted is true if the identity was recovered from a node. State may then be older than the cluster's real state.
	Adopted bool `json:"adopted,omitempty"`
	// Followed is true if the identity came from a Follower. No node has a copy of it.
	Followed bool `json:"followed,omitempty"`
	// State belongs to the driver, and the core does not interpret it. It may contain keys.
	State json.RawMessage `json:"state"`
}

type identityFile struct {
	Format int `json:"format"`
	Identity
}

// Encode returns the contents of an IdentityFile.
func (i Identity) Encode() ([]byte, error) {
	return json.Marshal(identityFile{Format: identityFormat, Identity: i})
}

// DecodeIdentity reads an IdentityFile. Its errors never quote the contents.
func DecodeIdentity(data []byte) (Identity, error) {
	var file identityFile
	if json.Unmarshal(data, &file) != nil || file.ID == "" {
		return Identity{}, errors.New("the identity is damaged")
	}
	if file.Format != identityFormat {
		return Identity{}, fmt.Errorf("the identity has format %d, and this version of Keelson reads format %d", file.Format, identityFormat)
	}
	return file.Identity, nil
}
