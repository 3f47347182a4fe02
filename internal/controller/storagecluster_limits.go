package controller

import (
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/kit"
)

// The most that one cluster takes.
const (
	mostNodes         = 1000
	mostDevices       = 10000
	mostDevicesOnNode = 256
)

// checkSize counts what the cluster has together with what its spec would add.
func checkSize(cluster *v1alpha1.StorageCluster, storageDaemon string, sites []site) error {
	refuse := func(count int, what string, most int) error {
		return kit.Stalled("TooLarge", "spec.storage would give the cluster %d %s, and the limit is %d. What it has keeps serving, and nothing is added until the spec selects less", count, what, most)
	}
	nodes, devices, fits := 0, 0, placement.Of(&cluster.Spec, storageDaemon)
	for _, s := range sites {
		here := len(s.devices(cluster.Status.ID, nil))
		_, unfit := fits.Fit(s.node)
		selected := s.entry != nil && unfit == nil && !cluster.Spec.RetiresNode(s.node.Name)
		for i := range s.disks {
			if status := &s.disks[i].Status; selected && status.State == v1alpha1.DiskAvailable && s.entry.disks.Matches(status) {
				here++
			}
		}
		if here > mostDevicesOnNode {
			return refuse(here, "devices on "+s.node.Name, mostDevicesOnNode)
		}
		if devices += here; selected || here > 0 {
			nodes++
		}
	}
	switch {
	case nodes > mostNodes:
		return refuse(nodes, "nodes", mostNodes)
	case devices > mostDevices:
		return refuse(devices, "devices", mostDevices)
	}
	return nil
}
