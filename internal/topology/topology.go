// Package topology decides which nodes and disks a StorageCluster takes, and says why it leaves the others.
//
// It is pure. The caller reads the Nodes, NodeAgents and Disks, and New matches them against the spec. Each node takes
// the first entry of spec.storage that matches it. spec.placement and spec.retire say which daemons it may run, and its
// entry's selectors say which of its disks are wanted, for data or for other disks' databases. The operator acts on the result and `keelson plan` prints it, so
// the two cannot disagree.
//
// A mistake in the spec never takes anything away: while the spec is invalid or too large, no further disk is taken,
// and what the cluster has keeps serving.
package topology

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Driver is the part of a driver.Driver that needs no running cluster. It may also implement driver.Checker and
// driver.Parameterized.
type Driver interface {
	Name() string
	DaemonTypes() []string
	StorageDaemon() string
}

// Inventory is what Kubernetes holds about one node. This package changes none of its objects, so they may be a cache's.
type Inventory struct {
	*corev1.Node
	// Agent is nil until the node's agent has started.
	Agent *v1alpha1.NodeAgent
	Disks []v1alpha1.Disk
	// AgentSelector is the node selector of the agent's DaemonSet.
	AgentSelector map[string]string
}

// Topology is a cluster's spec, matched against the nodes.
type Topology struct {
	// Nodes are sorted by name. They include those that the spec does not select.
	Nodes []Node
	// Invalid says why spec.storage cannot be acted on, and is nil if it can.
	Invalid error
	// Refused is the driver's objection to the spec. A driver is never asked to plan for a spec that it has refused.
	Refused error
	// TooLarge says which limit the cluster would exceed. No further node or disk is taken while it is set.
	TooLarge error
	// NoKey is for the caller to set. It says why no disk can be encrypted now.
	NoKey error
	// ClaimsPending is too. It says why not all of the cluster's claim sets can be read yet.
	ClaimsPending error

	cluster *v1alpha1.StorageCluster
	driver  Driver
	entries []Entry
}

// New matches a cluster's spec against all the nodes.
func New(cluster *v1alpha1.StorageCluster, d Driver, nodes []Inventory) *Topology {
	t := &Topology{cluster: cluster, driver: d}
	t.entries, t.Invalid = compileEntries(&cluster.Spec)
	t.Refused = checkAbilities(&cluster.Spec, d)
	if checker, ok := d.(driver.Checker); ok && t.Refused == nil {
		t.Refused = checker.CheckSpec(&cluster.Spec)
	}
	if t.Invalid == nil && t.Refused != nil {
		t.entries, t.Invalid = nil, t.Refused
	}
	for _, node := range nodes {
		// A node that gets no agent would never answer. One that has answered may hold data, and so still counts.
		if n := newNode(cluster, d, t.entries, node); n.Report != nil || GetsAgent(node.Node, node.AgentSelector) {
			n.allocation = t.allocate(n)
			t.Nodes = append(t.Nodes, n)
		}
	}
	slices.SortFunc(t.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	t.TooLarge = t.checkSize()
	return t
}

// OffersStorage reports whether the cluster may take disks and directories on a node.
func (t *Topology) OffersStorage(n Node) bool {
	return n.selected() && t.TooLarge == nil
}

// DriverNodes describes each of Nodes, in order, with the devices that carry the label of clusterID.
func (t *Topology) DriverNodes(clusterID string) []driver.Node {
	nodes := make([]driver.Node, len(t.Nodes))
	for i, n := range t.Nodes {
		nodes[i] = n.ForDriver(n.Devices(clusterID, nil))
		spare := slices.Clone(n.allocation.spare)
		for _, device := range nodes[i].Devices {
			if t.cluster.Spec.RetireActionFor(n.Name, device.ID) == v1alpha1.RetireRebuild {
				spec := nodes[i].Specs[device.ID]
				spec.WhyNotRetaken = t.whyNotRetaken(n, device, &spare)
				nodes[i].Specs[device.ID] = spec
			}
		}
	}
	return nodes
}

// NodesToPlanWith is DriverNodes for a driver's Plan. It keeps a mistake in spec.storage from stopping repairs: while
// that is invalid or selects no node, the nodes that have a StorageNode count as selected.
func (t *Topology) NodesToPlanWith(clusterID string, storageNodes []v1alpha1.StorageNode) []driver.Node {
	nodes := t.DriverNodes(clusterID)
	if t.Invalid == nil && slices.ContainsFunc(t.Nodes, func(n Node) bool { return n.Entry != nil }) {
		return nodes
	}
	joined := map[string]bool{}
	for _, storageNode := range storageNodes {
		joined[storageNode.Spec.Node] = true
	}
	for i, n := range t.Nodes {
		if n.Entry == nil && joined[n.Name] {
			n.Entry = &Entry{Storage: &v1alpha1.Storage{}}
			nodes[i] = n.ForDriver(nodes[i].Devices)
		}
	}
	return nodes
}
