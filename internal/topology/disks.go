package topology

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

// Action is what a cluster does with a disk or a directory.
type Action string

// The actions.
const (
	// Take formats a blank disk, or makes a directory.
	Take Action = "Take"
	// Keep is for one that the cluster has, or that it would adopt.
	Keep Action = "Keep"
	// Retire is for one that spec.retire takes out.
	Retire Action = "Retire"
	// Refuse is for one that is selected and cannot be had.
	Refuse Action = "Refuse"
	// Skip is for one that is not selected.
	Skip Action = "Skip"
)

// NextClaim returns what a disk's spec.claim should be. A claim lasts only while its disk is blank and wanted, so that
// one left behind cannot take a disk that is wiped later. Another cluster's claim is left alone.
func (t *Topology) NextClaim(n Node, disk *v1alpha1.Disk, clusterID string) *v1alpha1.DiskClaim {
	if action, _ := t.JudgeDisk(n, disk); action != Take {
		return WithoutClaim(disk, t.cluster.Name)
	}
	claim := &v1alpha1.DiskClaim{Cluster: t.cluster.Name, ClusterID: clusterID}
	switch u := n.useOf(&disk.Status); {
	case u.forData():
		claim.Encrypted = u.encrypted
	case u.forDatabases && isDivisible(&disk.Status):
		claim.Role, claim.SliceBytes = v1alpha1.RoleSlices, u.sliceBytes
	default:
		// A database gets the ID of its device, which has none until it has been claimed itself.
		if claim.Role, claim.DeviceID = v1alpha1.RoleDatabase, n.allocation.holders[disk.Name]; claim.DeviceID == "" {
			return nil
		}
	}
	return claim
}

// WithoutClaim returns a disk's spec.claim once a cluster has let go of the disk.
func WithoutClaim(disk *v1alpha1.Disk, cluster string) *v1alpha1.DiskClaim {
	if claim := disk.Spec.Claim; claim != nil && claim.Cluster != cluster {
		return claim
	}
	return nil
}

// JudgeDisk says what the cluster does with one of a node's disks, and why.
func (t *Topology) JudgeDisk(n Node, disk *v1alpha1.Disk) (Action, string) {
	status := &disk.Status
	owner := cmp.Or(status.Owner, &v1alpha1.DiskOwner{})
	selected, ours := n.wants(status), t.isOurs(owner)
	rival, obstacle := WithoutClaim(disk, t.cluster.Name), t.whyNothingIsTaken(n)
	switch {
	case ours && status.State == v1alpha1.DiskInUse && owner.Role == v1alpha1.RoleSlices:
		return Keep, "It is divided into slices for databases"
	case ours && status.State == v1alpha1.DiskInUse && owner.Role == v1alpha1.RoleDatabase:
		action, _ := t.judgeDevice(n, owner.DeviceID, true)
		return action, "It holds the database of the device " + owner.DeviceID
	case ours && status.State == v1alpha1.DiskInUse:
		return t.judgeDevice(n, owner.DeviceID, selected)
	case ours && status.Reason == v1alpha1.DiskOtherCluster:
		return Keep, "It has the label of an earlier cluster of this name, which would be adopted"
	case selected && n.hasCarved(disk):
		return Keep, "Its logical volumes are selected in its place"
	case !selected && status.State != v1alpha1.DiskAvailable:
		return Skip, fmt.Sprintf("%s; it is %s (%s)", n.whyNotSelected(status), status.State, status.Reason)
	case !selected:
		return Skip, n.whyNotSelected(status)
	case obstacle != "":
		return Refuse, obstacle
	case status.State == v1alpha1.DiskInUse:
		return Refuse, "It is in use by the cluster " + cmp.Or(owner.Cluster, owner.ClusterID)
	case status.State != v1alpha1.DiskAvailable:
		return Refuse, cmp.Or(status.Reason, "Unknown") + ": " + cmp.Or(status.Message, "the agent has not said more")
	case rival != nil:
		return Refuse, "The cluster " + rival.Cluster + " selects it too, and the first to claim it has it"
	case kit.IsPaused(disk):
		return Refuse, "Its Disk is paused"
	}
	return t.judgeBlank(n, disk)
}

func (t *Topology) clusterID() string { return cmp.Or(t.cluster.Status.ID, t.cluster.Spec.ID) }

func (t *Topology) isOurs(owner *v1alpha1.DiskOwner) bool {
	id := t.clusterID()
	return owner.Cluster == t.cluster.Name && (id == "" || owner.ClusterID == "" || owner.ClusterID == id)
}

// judgeBlank is for a disk that is selected, and that nothing else keeps from the cluster.
func (t *Topology) judgeBlank(n Node, disk *v1alpha1.Disk) (Action, string) {
	u := n.useOf(&disk.Status)
	if u.forDatabases && isDivisible(&disk.Status) {
		if count := len(blockdev.SlicesOf(disk.Status.Size.Value(), u.sliceBytes)); count > 0 {
			return Take, fmt.Sprintf("It is blank, and is divided into slices for databases: %d of %d MiB", count, u.sliceBytes>>20)
		}
		return Refuse, "It is too small for one slice of " + u.field + ".database.size"
	}
	if !u.forData() {
		for name, s := range n.allocation.slots {
			if s.disk != nil && s.disk.Name == disk.Name {
				return Take, "It is blank, and gets the database of " + n.diskNamed(name).Status.Path
			}
		}
		return Skip, "It is free for a database, and no disk needs it"
	}
	why := "It is blank"
	if u.encrypted && t.NoKey != nil {
		return Refuse, "It is to be encrypted, and the key is missing or wrong"
	} else if u.encrypted {
		why += ", and is encrypted"
	}
	if u.database == nil {
		return Take, why
	}
	if s, ok := n.allocation.slots[disk.Name]; ok {
		return Take, why + "; its database goes on " + s.fastDisk.Status.Path
	}
	return Refuse, "There is no room for its database: " + u.whyNoSlot()
}

func (g *group) whyNoSlot() string {
	return fmt.Sprintf("no disk of %s.database has a free slice of %d MiB. Check that its selector matches a fast disk, or add a blank one", g.field, g.sliceBytes>>20)
}

// whyNotRetaken is empty if the cluster would take a device's disk again after a wipe. If that needs one of the spare
// slots, it takes the slot out of them.
func (t *Topology) whyNotRetaken(n Node, device v1alpha1.Device, spare *[]slot) string {
	disk, u := n.diskNamed(device.Disk), n.useOfNamed(device.Disk)
	switch obstacle := t.whyNothingIsTaken(n); {
	case obstacle != "":
		return obstacle
	case disk == nil && device.Disk == "" && n.wantsDirectory(device.Path):
		return ""
	case !u.forData():
		return "spec.storage does not select it for data"
	case kit.IsPaused(disk):
		return "Its Disk is paused"
	case u.encrypted && t.NoKey != nil:
		return "It is to be encrypted, and the key is missing or wrong"
	case u.database == nil:
		return ""
	}
	if own := device.Database; own != nil && !own.Missing && u.fits(slot{n.diskNamed(own.Disk), n.diskNamed(own.FastDisk), own.Bytes}) {
		return ""
	}
	if i := slices.IndexFunc(*spare, u.fits); i >= 0 {
		*spare = slices.Delete(*spare, i, i+1)
		return ""
	}
	return "There would be no room for its database: " + u.whyNoSlot()
}

// JudgeDirectory says what the cluster does with a directory on a node, and why. deviceID is empty for one that the
// node's entry lists and that has yet to be made.
func (t *Topology) JudgeDirectory(n Node, path, deviceID string) (Action, string) {
	if deviceID != "" {
		return t.judgeDevice(n, deviceID, n.wantsDirectory(path))
	}
	if obstacle := t.whyNothingIsTaken(n); obstacle != "" {
		return Refuse, obstacle
	}
	return Take, "A directory; whether its filesystem has the room is not checked"
}

// judgeDevice is for a disk or a directory that the cluster has.
func (t *Topology) judgeDevice(n Node, deviceID string, selected bool) (Action, string) {
	switch {
	case t.cluster.Spec.RetireActionFor(n.Name, deviceID) != "":
		return Retire, "spec.retire lists it, or its node"
	case !selected:
		return Keep, "It is no longer selected, but serves until it is removed"
	}
	return Keep, "It is in this cluster"
}

// whyNothingIsTaken is empty if the cluster may take more of a node's storage.
func (t *Topology) whyNothingIsTaken(n Node) string {
	switch {
	case n.Barred != nil:
		return "Its node cannot be used: " + n.Barred.Error()
	case t.TooLarge != nil:
		return "The cluster would be too large"
	case t.cluster.DeletionTimestamp != nil:
		return "The cluster is being deleted"
	}
	return ""
}

func (n Node) whyNotSelected(disk *v1alpha1.DiskStatus) string {
	switch {
	case n.Entry == nil:
		return "spec.storage does not select the node"
	case !n.Entry.selectsDisks():
		return "The node's entry selects no disks"
	case disk.VolumeOf != nil:
		return "It is the volume of a claim that the node's entry does not ask for"
	case n.Entry.Claims != nil:
		return "The node's entry has claims, and so takes none of the node's own disks"
	case disk.SliceOf != "":
		return "It is a slice of a disk that is not selected for databases"
	case slices.ContainsFunc(n.Entry.uses(), func(u use) bool { return u.selector().includes(disk) }):
		return "minSize, maxSize, rotational or modelRegex leaves it out"
	case slices.ContainsFunc(n.Entry.uses(), func(u use) bool { return u.selector().spec.All }):
		return "all selects only Local disks, and this one's type is " + string(disk.Type)
	}
	return "Neither paths nor pathRegex matches it"
}
