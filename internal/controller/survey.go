package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/disks"
	"keelson.dev/keelson/internal/disks/selector"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/kit"
)

// storageEntry is one entry of spec.storage, ready to match.
type storageEntry struct {
	*v1alpha1.Storage
	nodes labels.Selector
	disks *selector.Selector
}

// compileStorage returns entries also with an error. They then give no disk or directory, and only say which nodes are
// selected. They end before a nodeSelector that is invalid, since its nodes would fall through to the next entry.
func compileStorage(spec *v1alpha1.StorageClusterSpec) (entries []storageEntry, invalid error) {
	for i := range spec.Storage {
		entry := storageEntry{Storage: &spec.Storage[i], nodes: labels.Everything()}
		var nodesErr, disksErr error
		if entry.NodeSelector != nil {
			entry.nodes, nodesErr = metav1.LabelSelectorAsSelector(entry.NodeSelector)
		}
		entry.disks, disksErr = selector.Compile(entry.Disks)
		for j := range entry.Directories {
			disksErr = cmp.Or(disksErr, v1alpha1.CheckSize(fmt.Sprintf("directories[%d].size", j), &entry.Directories[j].Size))
		}
		if err := cmp.Or(nodesErr, disksErr); err != nil && invalid == nil {
			invalid = kit.Stalled("InvalidSpec", "spec.storage[%d]: %v. No disk is taken until this is corrected", i, err)
		}
		if nodesErr != nil {
			break
		}
		entries = append(entries, entry)
	}
	if invalid != nil {
		for i, entry := range entries {
			entries[i] = storageEntry{Storage: &v1alpha1.Storage{Nodes: entry.Nodes, DeviceClass: entry.DeviceClass}, nodes: entry.nodes}
		}
	}
	return entries, invalid
}

func entryFor(entries []storageEntry, node *corev1.Node) *storageEntry {
	for i, entry := range entries {
		named := len(entry.Nodes) == 0 || slices.Contains(entry.Nodes, v1alpha1.NodeName(node.Name))
		if named && entry.nodes.Matches(labels.Set(node.Labels)) {
			return &entries[i]
		}
	}
	return nil
}

// site is all that is known of one node, from one cluster's point of view. Its objects belong to the
// caches and must not be changed.
type site struct {
	node *corev1.Node
	// entry is nil if the spec does not select the node.
	entry *storageEntry
	// agent and report are nil until the agent has answered.
	agent  *v1alpha1.NodeAgent
	report *v1alpha1.ClusterReport
	disks  []v1alpha1.Disk
}

func (e *Env) survey(ctx context.Context, cluster *v1alpha1.StorageCluster, entries []storageEntry, node *corev1.Node) (site, error) {
	s := site{node: node, entry: entryFor(entries, node)}
	agent := &v1alpha1.NodeAgent{}
	if err := e.Client.Get(ctx, client.ObjectKey{Name: node.Name}, agent); err == nil {
		s.agent = agent
		for i, report := range agent.Status.Clusters {
			if report.UID == cluster.UID {
				s.report = &agent.Status.Clusters[i]
			}
		}
	} else if client.IgnoreNotFound(err) != nil {
		return s, err
	}
	var list v1alpha1.DiskList
	if err := e.Client.List(ctx, &list, client.MatchingFields{indexNode: v1alpha1.NodeLabel(node.Name)}, client.UnsafeDisableDeepCopy); err != nil {
		return s, fmt.Errorf("listing the disks of %s: %w", node.Name, err)
	}
	s.disks = list.Items
	slices.SortFunc(s.disks, func(a, b v1alpha1.Disk) int { return cmp.Compare(a.Name, b.Name) })
	return s, nil
}

// unusedReasons are those of a labelled disk that is sound, but that no StorageNode counts as its own. One
// that has just been removed is busy until its daemon has stopped.
var unusedReasons = []string{disks.ReasonOtherCluster, disks.ReasonRemoved, disks.ReasonBusy}

// devices returns what carries the cluster's label now. A label that is being written may lack the
// cluster's ID, and is then recognised among the devices already known.
func (s site) devices(clusterID string, known []v1alpha1.Device) []v1alpha1.Device {
	var devices []v1alpha1.Device
	for _, disk := range s.disks {
		label := disk.Status.Owner
		if label == nil || (disk.Status.State != v1alpha1.DiskInUse && !slices.Contains(unusedReasons, disk.Status.Reason)) {
			continue
		}
		isKnown := slices.ContainsFunc(known, func(d v1alpha1.Device) bool { return d.ID == label.DeviceID })
		if label.ClusterID == clusterID || (label.ClusterID == "" && isKnown) {
			devices = append(devices, v1alpha1.Device{
				ID: label.DeviceID, Disk: disk.Name, Path: disk.Status.Path, Size: disk.Status.Size,
				Rotational: disk.Status.Rotational, Formatted: label.Formatted, Growth: label.Growth,
			})
		}
	}
	if s.report != nil {
		devices = append(devices, s.report.Directories...)
	}
	slices.SortStableFunc(devices, func(a, b v1alpha1.Device) int { return cmp.Compare(a.ID, b.ID) })
	// A disk that is reached by several paths shows its label on each.
	return slices.CompactFunc(devices, func(a, b v1alpha1.Device) bool { return a.ID == b.ID })
}

// forDriver describes the site as the driver contract does.
func (s site) forDriver(spec *v1alpha1.StorageClusterSpec, daemonTypes []string, devices []v1alpha1.Device) driver.Node {
	node := driver.Node{
		Name: s.node.Name, Address: s.address(spec.Network), Zone: s.node.Labels[corev1.LabelTopologyZone], Rack: placement.Rack(s.node.Labels),
		Ready: nodeIsUp(s.node) && !s.node.Spec.Unschedulable, Up: nodeIsUp(s.node), Cordoned: s.node.Spec.Unschedulable,
		Fit: map[string]int64{}, Devices: devices,
	}
	if s.entry != nil {
		node.DeviceClass = s.entry.DeviceClass
	}
	if s.agent != nil {
		node.Kernel, node.Clients = s.agent.Status.Kernel, s.agent.Status.Clients
	}
	if s.report != nil {
		node.Logins, node.State, node.Reported = s.report.Logins, s.report.State, s.report.Error == ""
		node.Mounts = s.report.Mounts
	}
	for _, daemonType := range daemonTypes {
		p := placement.Of(spec, daemonType)
		if (s.entry == nil && !p.OwnNodes) || spec.RetiresNode(node.Name) {
			continue
		}
		if score, err := p.Fit(s.node); err == nil {
			node.Fit[daemonType] = score
		} else if p.MayStay(s.node) {
			node.Tainted = append(node.Tainted, daemonType)
		}
	}
	for _, c := range s.node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			node.Since = c.LastTransitionTime.Time
		}
	}
	return node
}

// address is empty if the node has none that the network allows.
func (s site) address(network v1alpha1.Network) string {
	if len(network.PublicCIDRs) > 0 {
		return cmp.Or(s.report, &v1alpha1.ClusterReport{}).Address
	}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range s.node.Status.Addresses {
			if address.Type == kind && strings.Contains(address.Address, ":") == (network.Family == corev1.IPv6Protocol) {
				return address.Address
			}
		}
	}
	return ""
}

func nodeIsUp(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// TrimNode keeps of a Node only what the controllers read, so that the cache stays small and a
// kubelet's heartbeat is no change.
func TrimNode(node *corev1.Node) {
	node.ManagedFields, node.Annotations = nil, nil
	status := corev1.NodeStatus{Addresses: node.Status.Addresses}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
		}
	}
	node.Status = status
}
