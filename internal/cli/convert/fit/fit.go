// Package fit finds what cannot work on the nodes and disks that a converted cluster selects.
//
// It sees only the spec, so it assumes the best of whatever that leaves open: a selector may match any number of nodes,
// and a disk that is named by a link may be of any sort.
package fit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/convert/claims"
)

// NVMe is the class that Rook gives an NVMe disk. Keelson gives it ssd, unless it is told otherwise.
const NVMe v1alpha1.DeviceClass = "nvme"

// many stands for a number that the spec does not limit.
const many = 1 << 20

// These match paths, and expressions that start as a path does.
var (
	nvmePath  = regexp.MustCompile(`^\^?/dev/(nvme|disk/by-id/nvme-|disk/by-path/[^|]*-nvme-)[^|]*$`)
	otherPath = regexp.MustCompile(`^\^?/dev/(sd|vd|xvd|disk/by-id/(ata|scsi|usb|virtio)-)[^|]*$`)
)

// batch is some of the devices that an entry gives each of its nodes.
type batch struct {
	count       int
	nvme, other bool // what they may be
}

// selection is the data devices that share a deviceClass field: a group's, or the entry's own.
type selection struct {
	class   *v1alpha1.DeviceClass
	batches []batch
}

// selectionsOf leaves out the disks for databases, which hold no data.
func selectionsOf(entry *v1alpha1.Storage) []selection {
	own := selection{&entry.DeviceClass, batchesOf(entry.Disks)}
	if len(entry.Directories) > 0 {
		own.batches = append(own.batches, batch{count: len(entry.Directories), other: true})
	}
	if entry.Claims != nil {
		own.batches = append(own.batches, batch{count: int(cmp.Or(entry.Claims.Count, 1)), nvme: true, other: true})
	}
	all := []selection{own}
	for i := range entry.Groups {
		all = append(all, selection{&entry.Groups[i].DeviceClass, batchesOf(&entry.Groups[i].Disks)})
	}
	return all
}

func batchesOf(disks *v1alpha1.DiskSelector) (all []batch) {
	if disks == nil {
		return nil
	}
	add := func(path string, count int) {
		all = append(all, batch{count, !otherPath.MatchString(path), !nvmePath.MatchString(path)})
	}
	for _, path := range disks.Paths {
		add(string(path), 1)
	}
	if disks.All || disks.PathRegex != "" {
		add(disks.PathRegex, many)
	}
	return all
}

// nodesOf leaves out the nodes that stand by for claims, which get neither a volume nor a daemon.
func nodesOf(entry v1alpha1.Storage) int {
	if entry.Claims != nil && entry.Claims.MaxNodes > 0 {
		return min(selectedBy(entry), int(entry.Claims.MaxNodes))
	}
	return selectedBy(entry)
}

func selectedBy(entry v1alpha1.Storage) int {
	switch {
	case len(entry.Nodes) > 0:
		return len(entry.Nodes)
	case entry.NodeSelector != nil && entry.NodeSelector.MatchLabels[corev1.LabelHostname] != "":
		return 1
	}
	return many
}

// Cluster is a spec that is being checked.
type Cluster struct {
	spec *v1alpha1.StorageClusterSpec
	// selections are those of each entry.
	selections [][]selection
	rooms      map[v1alpha1.DeviceClass]room
}

// room is the most that can have a class.
type room struct{ nodes, devices int }

// New prepares to check a spec. If the data asks for the class nvme, it first gives that class to the NVMe disks that
// have no other, as Rook does.
func New(spec *v1alpha1.StorageClusterSpec, wantsNVMe bool) *Cluster {
	c := &Cluster{spec: spec, rooms: map[v1alpha1.DeviceClass]room{}}
	for i := range spec.Storage {
		c.selections = append(c.selections, selectionsOf(&spec.Storage[i]))
		for _, s := range c.selections[i] {
			switch {
			case !wantsNVMe || *s.class != "" || !slices.ContainsFunc(s.batches, func(b batch) bool { return b.nvme }):
			case slices.ContainsFunc(s.batches, func(b batch) bool { return b.other }):
				spec.Ceph.NVMeDeviceClass = NVMe
			default:
				*s.class = NVMe
			}
		}
	}
	return c
}

func (c *Cluster) roomFor(class v1alpha1.DeviceClass) room {
	r, known := c.rooms[class]
	if known {
		return r
	}
	for i, entry := range c.spec.Storage {
		each := 0
		for _, s := range c.selections[i] {
			for _, b := range s.batches {
				byHardware := (b.nvme && class == cmp.Or(c.spec.Ceph.NVMeDeviceClass, "ssd")) || (b.other && (class == "hdd" || class == "ssd"))
				if class == "" || class == *s.class || (*s.class == "" && byHardware) {
					each += b.count
				}
			}
		}
		r.nodes += nodesOf(entry) * min(each, 1)
		r.devices += nodesOf(entry) * each
	}
	c.rooms[class] = r
	return r
}

// HasDevices reports whether the spec selects any disk, directory or claim.
func (c *Cluster) HasDevices() bool { return c.roomFor("").devices > 0 }

// ClaimsEveryNode reports whether an entry with claims matches every node. No daemon can then run on a node without storage.
func (c *Cluster) ClaimsEveryNode() bool {
	return slices.ContainsFunc(c.spec.Storage, func(e v1alpha1.Storage) bool { return e.Claims != nil && claims.SelectsEveryNode(e) })
}

// MonitorNodes returns the most nodes that can have a monitor, and whether the spec limits that.
func (c *Cluster) MonitorNodes() (nodes int, limited bool) {
	affinity := c.spec.Placement[model.TypeMon].NodeAffinity
	if affinity != nil && affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil && !c.ClaimsEveryNode() {
		return many, false
	}
	for _, entry := range c.spec.Storage {
		nodes += nodesOf(entry)
	}
	return nodes, nodes < many
}

// Check returns why data of a layout can never be placed, or nil.
func (c *Cluster) Check(layout v1alpha1.Layout) error {
	r, width, ofClass := c.roomFor(layout.DeviceClass), model.Width(layout), ""
	if layout.DeviceClass != "" {
		ofClass = " of the class " + string(layout.DeviceClass)
	}
	switch {
	case r.devices == 0:
		return fmt.Errorf("none of the cluster's devices can be%s; set config.deviceClass or crushDeviceClass on those that are meant, or remove deviceClass", ofClass)
	case layout.FailureDomain == v1alpha1.DomainDisk && r.devices < width:
		return fmt.Errorf("it needs %d devices%s, and the cluster lists %d; list more, or keep fewer replicas or chunks", width, ofClass, r.devices)
	case layout.FailureDomain != v1alpha1.DomainDisk && r.nodes < width:
		return fmt.Errorf("it needs %d nodes with devices%s, and the cluster lists %d; list more, keep fewer replicas or chunks, or use the failureDomain osd", width, ofClass, r.nodes)
	}
	return nil
}
