package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/diskkeys"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// claimDisks records the intent to use each selected, blank disk, and names the nodes that have one. The write is
// conditional, so two clusters cannot both succeed; the agent checks the disk once more before it writes the label.
func (r reconciler) claimDisks(ctx context.Context, t *topology.Topology) (claiming []string, _ error) {
	var writes errgroup.Group
	writes.SetLimit(watch.Workers)
	for _, n := range t.Nodes {
		for i := range n.Disks {
			disk := &n.Disks[i]
			claim := t.NextClaim(n, disk, r.cluster.Status.ID)
			if claim != nil && claim.Cluster == r.cluster.Name {
				claiming = append(claiming, n.Name)
			}
			if claim != nil || disk.Spec.Claim != nil {
				writes.Go(func() error { return r.setClaim(ctx, disk, claim) })
			}
		}
	}
	return claiming, writes.Wait()
}

func (r reconciler) setClaim(ctx context.Context, cached *v1alpha1.Disk, claim *v1alpha1.DiskClaim) error {
	if ptr.Equal(cached.Spec.Claim, claim) {
		return nil
	}
	disk := cached.DeepCopy()
	return r.Update(ctx, disk, func() { disk.Spec.Claim = claim })
}

// removals holds, by node, the devices that are no longer part of the cluster.
type removals map[string][]v1alpha1.RemovedDevice

func recordedRemovals(storageNodes []v1alpha1.StorageNode) removals {
	removed := removals{}
	for _, s := range storageNodes {
		removed[s.Spec.Node] = s.Spec.Removed
	}
	return removed
}

func (r removals) find(node, deviceID string) *v1alpha1.RemovedDevice {
	return (&v1alpha1.StorageNodeSpec{Removed: r[node]}).FindRemoved(deviceID)
}

// remaining returns those of a node's devices that have not been removed.
func (r removals) remaining(node string, devices []v1alpha1.Device) []v1alpha1.Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d v1alpha1.Device) bool { return r.find(node, d.ID) != nil })
}

// leftOutOf returns the nodes without their removed devices.
func (r removals) leftOutOf(nodes []driver.Node) []driver.Node {
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		nodes[i].Devices = r.remaining(node.Name, node.Devices)
	}
	return nodes
}

// withVanished returns the nodes with every device that they have had, and the nodes that have left Kubernetes.
func withVanished(nodes []driver.Node, storageNodes []v1alpha1.StorageNode) []driver.Node {
	nodes = slices.Clone(nodes)
	for _, s := range storageNodes {
		i := slices.IndexFunc(nodes, func(n driver.Node) bool { return n.Name == s.Spec.Node })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, driver.Node{Name: s.Spec.Node})
		}
		nodes[i].Devices = topology.MergeDevices(s.Status.Devices, nodes[i].Devices)
	}
	return nodes
}

// withOrphans adds the devices of which only a database is left. nodes must begin with those of the topology.
func (r reconciler) withOrphans(nodes []driver.Node, t *topology.Topology) []driver.Node {
	for i, n := range t.Nodes {
		nodes[i].Devices = append(slices.Clip(nodes[i].Devices), n.Orphans(r.cluster.Status.ID, nodes[i].Devices)...)
	}
	return nodes
}

// settleDiskKeys gives the handle its keys, and tells the topology if no disk may be encrypted now.
func (r reconciler) settleDiskKeys(ctx context.Context, h *systems.Handle, seen survey) error {
	var encrypted []diskkeys.Device
	removed := recordedRemovals(seen.storageNodes)
	var nodes []driver.Node
	for _, n := range seen.topology.Nodes {
		nodes = append(nodes, driver.Node{Name: n.Name, Devices: n.Devices(r.cluster.Status.ID, nil)})
	}
	for _, node := range withVanished(nodes, seen.storageNodes) {
		for _, device := range node.Devices {
			if device.Encrypted && removed.find(node.Name, device.ID) == nil {
				encrypted = append(encrypted, diskkeys.Device{Device: device, Node: node.Name})
			}
		}
	}
	h.Cluster.DiskKeys, seen.topology.NoKey = r.diskKeys.Settle(ctx, r.cluster, h.Cluster, encrypted)
	return cmp.Or(seen.topology.NoKey, diskkeys.Rotation(h.Cluster.DiskKeys, encrypted))
}

// retire has the driver work on spec.retire. If the driver cannot tell which devices have been removed, those that the
// StorageNodes record count. refusal is the Plan's, for a node whose daemons have nowhere to go.
func (r reconciler) retire(ctx context.Context, h *systems.Handle, nodes []driver.Node, storageNodes []v1alpha1.StorageNode,
	refusal error) (removals, error) {
	spec, removed := &r.cluster.Spec, recordedRemovals(storageNodes)
	rebuilds := slices.ContainsFunc(nodes, func(n driver.Node) bool {
		return slices.ContainsFunc(n.Devices, func(d v1alpha1.Device) bool { return spec.RetireActionFor(n.Name, d.ID) == v1alpha1.RetireRebuild })
	})
	if rebuilds {
		// A rebuild may give up a copy, so it is decided like a restart.
		leave, entered := r.Workloads.EnterGate(r.cluster.Name)
		if !entered {
			return removed, kit.Waiting("Restarting", "A restart or a drain is being decided")
		}
		defer leave()
		if err := r.noteRestarts(ctx, nodes); err != nil {
			return removed, err
		}
	}
	var progress error
	if rebuilds && !topology.Abilities(h.Driver).Rebuild {
		progress = kit.Stalled(driver.ReasonRetireRefused, "The driver %s cannot rebuild devices. Take those entries out of spec.retire", spec.Driver)
	} else if retirer, ok := h.System.(driver.Retirer); ok {
		var ids []string
		if ids, progress = retirer.Retire(ctx, h.Cluster, nodes); ids != nil {
			for _, node := range nodes {
				removed[node.Name] = removedOn(spec, node, ids)
			}
		} else if len(spec.Retire) == 0 {
			// Observing the cluster reports why it cannot be reached.
			progress = nil
		}
	} else if len(spec.Retire) > 0 {
		progress = kit.Stalled(driver.ReasonRetireRefused, "The driver %s cannot give up devices. Take out spec.retire", spec.Driver)
	}
	recordRetiring(r.cluster, cmp.Or(refusal, progress))
	return removed, progress
}

func (r reconciler) noteRestarts(ctx context.Context, nodes []driver.Node) error {
	stopping, _, err := r.Workloads.Stopping(ctx, workload.FromAPIServer, r.cluster.Name)
	for _, daemon := range stopping {
		if i := slices.IndexFunc(nodes, func(n driver.Node) bool { return n.Name == daemon.Node }); i >= 0 {
			nodes[i].Restarting = append(nodes[i].Restarting, daemon.String())
		}
	}
	return err
}

func removedOn(spec *v1alpha1.StorageClusterSpec, node driver.Node, ids []string) []v1alpha1.RemovedDevice {
	var removed []v1alpha1.RemovedDevice
	for _, device := range node.Devices {
		if slices.Contains(ids, device.ID) {
			removed = append(removed, asRemoved(device, spec.RetireActionFor(node.Name, device.ID).Erases()))
		}
	}
	return removed
}

func asRemoved(device v1alpha1.Device, erase bool) v1alpha1.RemovedDevice {
	removed := v1alpha1.RemovedDevice{ID: device.ID, Erase: erase}
	if device.Disk == "" {
		removed.Directory = device.Path
	}
	return removed
}

// wipeRemoved asks for the wipe of the disks whose retirement erases them, and of the databases of replaced disks.
func (r reconciler) wipeRemoved(ctx context.Context, nodes []topology.Node, removed removals) error {
	var errs []error
	for _, n := range nodes {
		errs = append(errs, r.wipeDisks(ctx, n, func(owner *v1alpha1.DiskOwner) bool {
			device := removed.find(n.Name, owner.DeviceID)
			return device != nil && (device.Erase ||
				(owner.Role == v1alpha1.RoleDatabase && r.cluster.Spec.RetireActionFor(n.Name, device.ID) == v1alpha1.RetireReplace))
		}))
	}
	return errors.Join(errs...)
}

// wipeDisks asks for the wipe of those of the cluster's disks that doomed picks. The fingerprint was taken of the same
// contents as the label, and a disk has none while it is in use.
func (r reconciler) wipeDisks(ctx context.Context, n topology.Node, doomed func(*v1alpha1.DiskOwner) bool) error {
	var errs []error
	for i := range n.Disks {
		status := &n.Disks[i].Status
		ours := status.Owner != nil && status.Owner.ClusterID == r.cluster.Status.ID
		if ours && status.Fingerprint != "" && doomed(status.Owner) {
			// Encryption would leave the old data readable wherever the new has yet to overwrite it.
			all := r.cluster.Spec.Encryption != nil && !status.Owner.Encrypted && r.cluster.DeletionTimestamp == nil &&
				(status.Owner.Role == v1alpha1.RoleDatabase || n.SettingsOf(status).Encrypted)
			disk := n.Disks[i].DeepCopy()
			errs = append(errs, r.Update(ctx, disk, func() { disk.Spec.Wipe, disk.Spec.WipeAll = status.Fingerprint, all }))
		}
	}
	return errors.Join(errs...)
}
