// Package driver is the contract between Keelson's core and a storage system. docs/writing-a-driver.md is the guide to
// implementing it, and examples/driver is a complete example.
//
// A driver has two halves. In the operator, a Driver opens a System for each StorageCluster. The System decides which
// daemons should run, configures the storage system and reports its health. If it also implements Block, File, Object
// or Keys, it offers Pools, Filesystems, ObjectStores or ClientKeys. In each node's agent, a NodeDriver reads the
// labels on devices and mounts volumes. Further abilities are optional interfaces, which the core finds by type
// assertion.
//
// A driver never writes to Kubernetes; it describes what it needs, and the core creates it. Every method must be safe
// to repeat and to call from several goroutines, and must write nothing when nothing differs. No method may wait: it
// returns kit.Waiting or kit.Stalled with the cause instead, and the core calls it again.
//
// Looking changes nothing. Plan, Daemons, Gone, MayRestart, every Observe method and every listing should only read
// from the storage system. Writes belong in Configure, Register, Join, Retire and the Ensure and Release methods.
package driver

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// ErrNotFound is wrapped by the error that a driver returns for a pool, volume or snapshot that does not exist.
var ErrNotFound = errors.New("not found")

// Driver is the operator's side of one storage system.
type Driver interface {
	// Name returns the value of a StorageCluster's spec.driver that selects this driver.
	Name() string
	// DaemonTypes returns the types of daemon that the driver runs. They are the valid keys, besides "all", of the maps
	// in a StorageCluster's spec.
	DaemonTypes() []string
	// StorageDaemon returns the type of daemon that uses the disks. The core takes disks only on nodes where the
	// placement of that type allows it to run.
	StorageDaemon() string
	// Found bootstraps a new cluster, by generating its ID and its first state. It must change nothing anywhere,
	// because the core stores the result before anything acts on it. others are the driver's other clusters.
	Found(c *Cluster, nodes []Node, others []Identity) (id string, state json.RawMessage, err error)
	// Open returns a System at once, whether or not the cluster is running. The core keeps one for each cluster.
	Open() System
}

// Checker is implemented by a Driver that does not support everything that a StorageCluster can ask for.
type Checker interface {
	// CheckSpec returns kit.Stalled if the spec asks for something that the driver cannot do. The core then takes no
	// disk, and does not call Plan.
	CheckSpec(spec *v1alpha1.StorageClusterSpec) error
}

// Parameterized is implemented by a Driver that reads spec.parameters. With any other driver, the core refuses that
// field.
type Parameterized interface {
	// CheckParameters returns kit.Stalled if a parameter is unknown or has a bad value.
	CheckParameters(parameters map[string]v1alpha1.MetadataValue) error
}

// Connector is implemented by a Driver that can use a cluster whose daemons something else runs.
type Connector interface {
	// Connect takes the place of Open for such a cluster, and returns nil for a spec that asks Keelson to run the
	// daemons. Like Open, it returns at once. Unless the result is also Managed, the core takes no disk for the
	// cluster, makes no StorageNode and starts no daemon.
	Connect(spec *v1alpha1.StorageClusterSpec) Observer
}

// Follower is implemented by an Observer that reaches its cluster with credentials from an administrator's Secret. The
// core then learns the cluster's identity from it, and does not call Found.
type Follower interface {
	// SecretName names that Secret, which is in Keelson's namespace.
	SecretName(spec *v1alpha1.StorageClusterSpec) string
	// Follow returns the cluster's ID, and the state with which to reach it from now on. The core calls it in every
	// reconcile, the first time with an empty Identity. It may take some seconds to try new credentials. After an error,
	// the stored state stays in use.
	Follow(ctx context.Context, c *Cluster, secret map[string][]byte) (id string, state json.RawMessage, err error)
}

// Observer is the minimum that an open cluster implements. It may also implement Managed, Block, File, Object and Keys.
type Observer interface {
	// Observe reports the health of the whole cluster. It is also called while the cluster is paused.
	Observe(ctx context.Context, c *Cluster, nodes []Node) (Health, error)
	// Close releases connections. It leaves the cluster running.
	Close()
}

// System is an open cluster whose daemons Keelson runs. It may also implement Registrar, Retirer and Drainer.
type System interface {
	Observer
	Managed
}

// Registrar is implemented by a System that must record a node's daemons before it can describe them.
type Registrar interface {
	// Register makes the IDs and keys that the node's daemons need. The core calls it just before Daemons, and calls
	// Daemons even if it fails, since the daemons that need neither may be the ones that make it succeed.
	Register(ctx context.Context, c *Cluster, node Node) error
}

// Managed is implemented by an Observer whose daemons Keelson runs.
type Managed interface {
	// Plan decides which daemons run where. If it has to leave out part of the spec, it may return both a Plan and an
	// error about that part.
	Plan(ctx context.Context, c *Cluster, survey Survey) (Plan, error)
	// Configure makes the changes that belong to no one node. It runs in every reconcile, after the Plan's State
	// has been stored, so it can carry out what that State records.
	Configure(ctx context.Context, c *Cluster, nodes []Node) error
	// Daemons describes the daemons that should run on a node. If it returns an error, it should still return the
	// daemons that it can describe. The core never removes a daemon because it is absent from the list.
	Daemons(ctx context.Context, c *Cluster, node Node) ([]Daemon, error)
	// Join makes the node a part of the cluster, and returns nil once all of the node's daemons are serving.
	Join(ctx context.Context, c *Cluster, node Node) error
	// MayRestart returns nil if restarting the daemon now is as safe as it can ever be. stopping lists the other
	// daemons that may be stopping at the same time.
	MayRestart(ctx context.Context, c *Cluster, daemon Workload, stopping []Workload) error
	// Gone reports whether a node's daemon is certainly no longer part of the cluster. The core then removes it.
	Gone(ctx context.Context, c *Cluster, daemon Workload) (bool, error)
}

// Plan is a driver's decision about a cluster.
type Plan struct {
	// State replaces the state in the cluster's Identity. The core stores it before anything acts on it.
	State json.RawMessage
	// Nodes names the nodes that run daemons, whether or not they have storage.
	Nodes []string
	// Addresses asks for stable addresses, which the core provides through Services. The next Survey has them.
	Addresses []Address
	// Inspect, if set, is a pod that the core runs once to examine spec.image. It has HelperDir mounted. A later Survey
	// has the result.
	Inspect *corev1.PodSpec
	// Tasks are pods that the core runs until they leave a termination message. It removes a task when a Plan no longer
	// lists it.
	Tasks []Task
	// SetAside lists, by node, the entries of Node.State that no daemon may ever use again, such as the database of a
	// daemon that has been replaced. The agent renames those directories, and erases nothing.
	SetAside map[string][]string
	// Hung lists the daemons whose pods the core must delete, without asking MayRestart.
	Hung []Hung
	// Recoveries are repairs that may lose something, so they wait until an administrator approves one.
	Recoveries []v1alpha1.Recovery
	// Notices explain what is unusual but needs no action.
	Notices []string
}
