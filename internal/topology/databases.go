package topology

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

// slot is free room for one database.
type slot struct {
	// disk is a slice, or a fast disk that serves whole. It is nil for a slice that has yet to be made, or wiped.
	disk     *v1alpha1.Disk
	fastDisk *v1alpha1.Disk
	bytes    int64
}

// isDivisible is false for the devices on which the kernel makes no partitions.
func isDivisible(disk *v1alpha1.DiskStatus) bool {
	return disk.Type != v1alpha1.DiskPartition && disk.Type != v1alpha1.DiskVirtual
}

func roleOf(disk *v1alpha1.DiskStatus) v1alpha1.DiskRole {
	return cmp.Or(disk.Owner, &v1alpha1.DiskOwner{}).Role
}

// isFree reports whether the cluster could claim a disk now.
func (t *Topology) isFree(disk *v1alpha1.Disk) bool {
	return disk.Status.State == v1alpha1.DiskAvailable && WithoutClaim(disk, t.cluster.Name) == nil && !kit.IsPaused(disk)
}

// freeSlots includes the slices of the disks that are about to be divided, so that databases are spread over those too.
func (t *Topology) freeSlots(n Node) (slots []slot) {
	for i := range n.Disks {
		fast := &n.Disks[i]
		switch u := n.useOf(&fast.Status); {
		case !u.forDatabases:
		case t.isFree(fast) && !isDivisible(&fast.Status):
			slots = append(slots, slot{fast, cmp.Or(n.carvedFrom(&fast.Status), fast), fast.Status.Size.Value()})
		case t.isFree(fast):
			slots = append(slots, plannedSlots(fast, u.sliceBytes, 0)...)
		case fast.Status.State == v1alpha1.DiskInUse && roleOf(&fast.Status) == v1alpha1.RoleSlices && t.isOurs(fast.Status.Owner):
			slots = append(slots, t.slotsOfDivided(n, fast)...)
		}
	}
	return slots
}

// slotsOfDivided allows for the agent publishing a new disk's slices one by one. Once any is in use, one that is absent
// is taken to be lost.
func (t *Topology) slotsOfDivided(n Node, fast *v1alpha1.Disk) (slots []slot) {
	published := n.slicesOf(fast)
	for _, slice := range published {
		if t.isFree(slice) {
			slots = append(slots, slot{slice, fast, slice.Status.Size.Value()})
		} else if t.isBeingFreed(n, slice) {
			slots = append(slots, slot{nil, fast, slice.Status.Size.Value()})
		}
	}
	if slices.ContainsFunc(published, func(slice *v1alpha1.Disk) bool { return !t.isFree(slice) }) {
		return slots
	}
	return append(slots, plannedSlots(fast, fast.Status.Owner.SliceBytes, len(published))...)
}

// plannedSlots stands for those of a disk's slices that have no Disk yet.
func plannedSlots(fast *v1alpha1.Disk, sliceBytes int64, published int) []slot {
	all := len(blockdev.SlicesOf(fast.Status.Size.Value(), sliceBytes))
	return slices.Repeat([]slot{{nil, fast, sliceBytes}}, max(0, all-published))
}

// isBeingFreed is true of the slice of a dead disk that is being replaced, which the new disk waits for.
func (t *Topology) isBeingFreed(n Node, slice *v1alpha1.Disk) bool {
	label := slice.Status.Owner
	if label == nil || !t.isOurs(label) || kit.IsPaused(slice) || kit.IsTrue(slice, v1alpha1.ConditionStalled) {
		return false
	}
	hasData := slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool {
		return d.Status.State == v1alpha1.DiskInUse && roleOf(&d.Status) == "" && d.Status.Owner != nil && d.Status.Owner.DeviceID == label.DeviceID
	})
	isAsked := slice.Spec.Wipe != "" && slice.Spec.Wipe == slice.Status.Fingerprint
	return !hasData && (isAsked || t.cluster.Spec.RetireActionFor(n.Name, label.DeviceID) == v1alpha1.RetireReplace)
}

// slicesOf returns a disk's slices in the order of their numbers.
func (n Node) slicesOf(fast *v1alpha1.Disk) (found []*v1alpha1.Disk) {
	for i := range n.Disks {
		if n.Disks[i].Status.SliceOf == fast.Name {
			found = append(found, &n.Disks[i])
		}
	}
	slices.SortFunc(found, func(a, b *v1alpha1.Disk) int {
		return cmp.Or(cmp.Compare(len(a.Status.Path), len(b.Status.Path)), cmp.Compare(a.Status.Path, b.Status.Path))
	})
	return found
}

// need is a data disk that lacks a database. deviceID is empty while the disk is blank.
type need struct {
	disk, deviceID string
	group          *group
}

// needs lists the disks that the cluster has before the blank ones.
func (t *Topology) needs(n Node, devices []v1alpha1.Device) (needs []need) {
	for _, device := range devices {
		u := n.useOfNamed(device.Disk)
		if u.forData() && u.database != nil && device.Database == nil && t.cluster.Spec.RetireActionFor(n.Name, device.ID) == "" &&
			n.diskNamed(device.Disk).Status.State == v1alpha1.DiskInUse && !n.hasDatabaseLabel(device.ID) {
			needs = append(needs, need{device.Disk, device.ID, u.group})
		}
	}
	inUse := len(needs)
	for i := range n.Disks {
		if u := n.useOf(&n.Disks[i].Status); u.forData() && u.database != nil && t.isFree(&n.Disks[i]) {
			needs = append(needs, need{disk: n.Disks[i].Name, group: u.group})
		}
	}
	slices.SortFunc(needs[inUse:], func(a, b need) int { return cmp.Compare(a.disk, b.disk) })
	return needs
}

// hasDatabaseLabel also counts a label that the cluster does not use. The device's daemon could not tell a second from it.
func (n Node) hasDatabaseLabel(deviceID string) bool {
	return slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool {
		return roleOf(&d.Status) == v1alpha1.RoleDatabase && d.Status.Owner.DeviceID == deviceID
	})
}

// allocation says which of a node's data disks gets which slot.
type allocation struct {
	// slots are keyed by the names of the data disks. The disks in lacking get none.
	slots   map[string]slot
	lacking []need
	// holders has, for each Disk that is to be claimed as a database, the ID of its device.
	holders map[string]string
	spare   []slot
}

// allocate gives each data disk a slot on the fast disk that has the fewest databases, so that one which dies takes as
// little with it as can be. A slice that has been asked for stays with its device.
func (t *Topology) allocate(n Node) allocation {
	if !slices.ContainsFunc(n.Entry.uses(), func(u use) bool { return u.forDatabases }) {
		return allocation{}
	}
	devices := n.Devices(t.clusterID(), nil)
	a := allocation{slots: map[string]slot{}, holders: map[string]string{}, spare: t.freeSlots(n)}
	load := map[string]int{}
	for _, device := range devices {
		if device.Database != nil {
			load[device.Database.FastDisk]++
		}
	}
	give := func(to need, i int) {
		s := a.spare[i]
		a.slots[to.disk], a.spare = s, slices.Delete(a.spare, i, i+1)
		if load[s.fastDisk.Name]++; s.disk != nil && to.deviceID != "" {
			a.holders[s.disk.Name] = to.deviceID
		}
	}
	needs := slices.DeleteFunc(t.needs(n, devices), func(to need) bool {
		i := slices.IndexFunc(a.spare, func(s slot) bool {
			return to.deviceID != "" && s.disk != nil && s.disk.Spec.Claim != nil && s.disk.Spec.Claim.DeviceID == to.deviceID
		})
		if i >= 0 {
			give(to, i)
		}
		return i >= 0
	})
	for _, to := range needs {
		best := -1
		for i, s := range a.spare {
			if to.group.fits(s) && (best < 0 || cmp.Or(cmp.Compare(load[s.fastDisk.Name], load[a.spare[best].fastDisk.Name]),
				cmp.Compare(s.fastDisk.Name, a.spare[best].fastDisk.Name)) < 0) {
				best = i
			}
		}
		if best < 0 {
			a.lacking = append(a.lacking, to)
		} else {
			give(to, best)
		}
	}
	return a
}

// fits takes a logical volume of ceph-volume's at any size, since it has held such a database before.
func (g *group) fits(s slot) bool {
	if s.fastDisk == nil {
		return false
	}
	if s.disk != nil && isCarved(&s.disk.Status) {
		return g.database.matches(&s.fastDisk.Status) || g.database.matches(&s.disk.Status)
	}
	return s.bytes >= g.sliceBytes && g.database.matches(&s.fastDisk.Status)
}

// databasesOf returns the databases on the node that may be the cluster's, by the IDs of their devices. A database's label
// lacks the cluster's ID while it is being written.
func (n Node) databasesOf(clusterID string) map[string]*v1alpha1.DeviceDatabase {
	found := map[string]*v1alpha1.DeviceDatabase{}
	for i := range n.Disks {
		disk := &n.Disks[i]
		label := disk.Status.Owner
		if !isSound(&disk.Status) || label.Role != v1alpha1.RoleDatabase || (label.ClusterID != clusterID && label.ClusterID != "") {
			continue
		}
		fast := cmp.Or(n.diskNamed(disk.Status.SliceOf), n.carvedFrom(&disk.Status), disk)
		found[label.DeviceID] = &v1alpha1.DeviceDatabase{
			Disk: disk.Name, Link: disk.Status.BestLink(), Bytes: disk.Status.Size.Value(), KeyID: label.KeyID,
			FastDisk: fast.Name, FastDiskPath: cmp.Or(fast.Status.BestLink(), fast.Status.Path),
		}
	}
	return found
}

// mergeDatabase remembers where a database was. A fast disk, its slices and their links do not vanish in the same instant.
func mergeDatabase(known, present *v1alpha1.DeviceDatabase) *v1alpha1.DeviceDatabase {
	if known == nil {
		return present
	}
	merged := *known
	if merged.Missing = present == nil || present.Missing; merged.Missing {
		merged.Unneeded = present == nil
		return &merged
	}
	merged = *present
	wasSlice, isSlice := known.FastDisk != known.Disk, present.FastDisk != present.Disk
	if !known.Missing && (wasSlice && !isSlice || present.Link == "") {
		merged.Link, merged.FastDisk, merged.FastDiskPath = known.Link, known.FastDisk, known.FastDiskPath
	}
	return &merged
}

// Orphans stands in for each device of which the node has only the database, so that its slice can be freed.
func (n Node) Orphans(clusterID string, devices []v1alpha1.Device) (orphans []v1alpha1.Device) {
	for id, database := range n.databasesOf(clusterID) {
		disk := n.diskNamed(database.Disk)
		if disk.Status.Owner.ClusterID == clusterID && !slices.ContainsFunc(devices, func(d v1alpha1.Device) bool { return d.ID == id }) {
			orphans = append(orphans, v1alpha1.Device{
				ID: id, Disk: disk.Name, Path: disk.Status.Path, Formatted: disk.Status.Owner.Formatted, Missing: true, Database: database,
			})
		}
	}
	slices.SortFunc(orphans, func(a, b v1alpha1.Device) int { return cmp.Compare(a.ID, b.ID) })
	return orphans
}
