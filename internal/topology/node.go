package topology

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Node is a node as one cluster sees it.
type Node struct {
	Inventory
	// Entry is nil if spec.storage does not select the node.
	Entry *Entry
	// Report is what the node holds of this cluster. It is nil until the agent has answered.
	Report *v1alpha1.ClusterReport
	// ClaimSet is nil unless the operator has put one of the cluster's on the node.
	ClaimSet *v1alpha1.ClaimSet
	// Barred says why the node may not be given a storage daemon, and is nil if it may.
	Barred error

	spec   *v1alpha1.StorageClusterSpec
	driver Driver
	// allocation is set only in a Topology.
	allocation allocation
}

// NewNode matches a cluster's spec against one node. It ignores mistakes in the spec, which New reports.
func NewNode(cluster *v1alpha1.StorageCluster, d Driver, node Inventory) Node {
	entries, _ := compileEntries(&cluster.Spec)
	return newNode(cluster, d, entries, node)
}

var errRetired = errors.New("spec.retire lists it")

func newNode(cluster *v1alpha1.StorageCluster, d Driver, entries []Entry, node Inventory) Node {
	n := Node{Inventory: node, Barred: errRetired, spec: &cluster.Spec, driver: d}
	if i := firstMatch(entries, node.Node); i >= 0 {
		n.Entry = &entries[i]
	}
	if !cluster.Spec.RetiresNode(node.Name) {
		_, n.Barred = PlacementOf(&cluster.Spec, d.StorageDaemon()).Fit(node.Node)
	}
	if node.Agent != nil {
		for i, report := range node.Agent.Status.Clusters {
			if report.UID == cluster.UID {
				n.Report = &node.Agent.Status.Clusters[i]
			}
		}
		n.ClaimSet = node.Agent.Spec.ClaimSetOf(cluster.Name)
	}
	if n.Report != nil && n.Report.ClaimSet != n.claimSetName() {
		// It describes the node as it was before a claim set came or went.
		n.Report = &v1alpha1.ClusterReport{Address: n.Report.Address, Logins: n.Report.Logins, Error: "its agent has yet to notice that a claim set has moved"}
	}
	return n
}

func (n Node) selected() bool { return n.Entry != nil && n.Barred == nil }

// DeviceClass returns the class that the spec gives the node's devices, if any.
func (n Node) DeviceClass() v1alpha1.DeviceClass {
	if n.Entry == nil {
		return ""
	}
	return n.Entry.DeviceClass
}

// wants reports whether the node's entry selects a disk, whatever the disk's state.
func (n Node) wants(disk *v1alpha1.DiskStatus) bool {
	if disk.SliceOf != "" {
		return n.useOfNamed(disk.SliceOf).forDatabases
	}
	return n.useOf(disk).group != nil
}

func (n Node) diskNamed(name string) *v1alpha1.Disk {
	for i := range n.Disks {
		if n.Disks[i].Name == name && name != "" {
			return &n.Disks[i]
		}
	}
	return nil
}

func (n Node) wantsDirectory(path string) bool {
	return n.Entry != nil && slices.ContainsFunc(n.Entry.Directories, func(d v1alpha1.Directory) bool { return d.Path == path })
}

func (n Node) diskAt(path string) *v1alpha1.Disk {
	for i := range n.Disks {
		if hasPath(&n.Disks[i].Status, path) {
			return &n.Disks[i]
		}
	}
	return nil
}

// unusedReasons are those of a labelled disk that is sound, but that no StorageNode counts as its own. One
// that has just been removed is busy until its daemon has stopped.
var unusedReasons = []string{v1alpha1.DiskOtherCluster, v1alpha1.DiskRemoved, v1alpha1.DiskBusy}

// isSound reports whether a disk has a label, and is the way to reach what that stands for.
func isSound(disk *v1alpha1.DiskStatus) bool {
	return disk.Owner != nil && (disk.State == v1alpha1.DiskInUse || slices.Contains(unusedReasons, disk.Reason))
}

// Devices returns what carries the cluster's label now. A label that is being written may lack the
// cluster's ID, and is then recognised among the devices already known.
func (n Node) Devices(clusterID string, known []v1alpha1.Device) []v1alpha1.Device {
	var devices []v1alpha1.Device
	databases := n.databasesOf(clusterID)
	for i := range n.Disks {
		disk := &n.Disks[i]
		label := disk.Status.Owner
		if !isSound(&disk.Status) || label.Role != "" || n.isStray(&disk.Status) {
			continue
		}
		database := databases[label.DeviceID]
		if database == nil && label.NeedsDatabase {
			database = &v1alpha1.DeviceDatabase{Missing: true}
		}
		isKnown := slices.ContainsFunc(known, func(d v1alpha1.Device) bool { return d.ID == label.DeviceID })
		if label.ClusterID == clusterID || (label.ClusterID == "" && isKnown) {
			devices = append(devices, v1alpha1.Device{
				ID: label.DeviceID, Disk: disk.Name, Path: disk.Status.Path, Size: disk.Status.Size,
				Rotational: disk.Status.Rotational, Formatted: label.Formatted, Growth: label.Growth,
				Encrypted: label.Encrypted, KeyID: label.KeyID, Database: database,
				Claim: cmp.Or(disk.Status.VolumeOf, &v1alpha1.DiskVolume{}).Claim,
			})
		}
	}
	if n.Report != nil {
		devices = append(devices, n.Report.Directories...)
	}
	slices.SortStableFunc(devices, func(a, b v1alpha1.Device) int { return cmp.Compare(a.ID, b.ID) })
	// A disk that is reached by several paths shows its label on each.
	return slices.CompactFunc(devices, func(a, b v1alpha1.Device) bool { return a.ID == b.ID })
}

// ForDriver describes the node as the driver contract does.
func (n Node) ForDriver(devices []v1alpha1.Device) driver.Node {
	node := driver.Node{
		Name: n.Name, Address: n.address(), Zone: n.Labels[corev1.LabelTopologyZone], Rack: Rack(n.Labels),
		Ready: IsUp(n.Node) && !n.Spec.Unschedulable, Up: IsUp(n.Node), Cordoned: n.Spec.Unschedulable,
		Fit: map[string]int64{}, Devices: devices, DeviceClass: n.DeviceClass(), Specs: n.specsOf(devices), ClaimSet: n.claimSetName(),
	}
	if n.Agent != nil {
		node.Kernel, node.Clients = n.Agent.Status.Kernel, n.Agent.Status.Clients
	}
	if n.Report != nil {
		node.Logins, node.State, node.Reported = n.Report.Logins, n.Report.State, n.Report.Error == ""
		node.Mounts = n.Report.Mounts
	}
	for _, daemonType := range n.driver.DaemonTypes() {
		p := PlacementOf(n.spec, daemonType)
		if (n.Entry == nil && !p.OwnNodes) || n.spec.RetiresNode(n.Name) || n.standsBy() {
			continue
		}
		if score, err := p.Fit(n.Node); err == nil {
			node.Fit[daemonType] = score
		} else if p.MayStay(n.Node) {
			node.Tainted = append(node.Tainted, daemonType)
		}
	}
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady {
			node.Since = c.LastTransitionTime.Time
		}
	}
	return node
}

// address is empty if the node has none that spec.network allows.
func (n Node) address() string {
	if len(n.spec.Network.PublicCIDRs) > 0 {
		return cmp.Or(n.Report, &v1alpha1.ClusterReport{}).Address
	}
	wantIPv6 := n.spec.Network.Family == corev1.IPv6Protocol
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range n.Status.Addresses {
			if address.Type == kind && strings.Contains(address.Address, ":") == wantIPv6 {
				return address.Address
			}
		}
	}
	return ""
}

// IsUp reports whether Kubernetes says that the node is Ready.
func IsUp(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// MergeDevices keeps a known device that has vanished, marked as missing. It also keeps a device's link, which can
// vanish a moment before the device does, and what was known of a database that has vanished.
func MergeDevices(known, present []v1alpha1.Device) []v1alpha1.Device {
	merged := slices.Clone(present)
	for _, device := range known {
		if i := slices.IndexFunc(present, func(d v1alpha1.Device) bool { return d.ID == device.ID }); i >= 0 {
			merged[i].Link = cmp.Or(merged[i].Link, device.Link)
			merged[i].Database = mergeDatabase(device.Database, merged[i].Database)
		} else {
			device.Missing = true
			merged = append(merged, device)
		}
	}
	slices.SortFunc(merged, func(a, b v1alpha1.Device) int { return cmp.Compare(a.ID, b.ID) })
	return merged
}
