package disks

import (
	"cmp"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

// Values of a Disk's status.reason.
const (
	// ReasonBlank goes with Available.
	ReasonBlank = "Blank"

	// These go with InUse.
	ReasonClaimed   = "Claimed"
	ReasonDivided   = "Divided"
	ReasonFormatted = "Formatted"

	// The rest go with Unavailable, as do those in v1alpha1, and the blockdev.Use of what a disk holds.
	ReasonPartitionTable = string(blockdev.UsePartitionTable)
	ReasonUnknownData    = "UnknownData"
	ReasonMounted        = "Mounted"
	ReasonHeld           = "Held"
	ReasonOverlap        = "Overlap"
	ReasonDuplicate      = "Duplicate"
	ReasonAuxiliary      = "Auxiliary"
	ReasonReadOnly       = "ReadOnly"
	ReasonUnreadable     = "Unreadable"
	ReasonTooSmall       = "TooSmall"
)

// Reasons of the conditions and Events that a claim or a wipe causes. A claim that has been written
// has the Event ReasonClaimed.
const (
	ReasonClaiming      = "Claiming"
	ReasonNoStorageNode = "NoStorageNode"
	ReasonClaimRefused  = "ClaimRefused"
	ReasonWiping        = "Wiping"
	ReasonWiped         = "Wiped"
	ReasonWipeRefused   = "WipeRefused"
)

// verdict is what a Disk's status says about a device.
type verdict struct {
	state v1alpha1.DiskState
	cause
	label *blockdev.Label
	// owner is the StorageNode that the label belongs to.
	owner *v1alpha1.StorageNode
	// blank can be true of a device that is too small or read-only.
	blank bool
	// fingerprint is set if the device may be wiped.
	fingerprint string
	// sliceOf names the Disk that the device is a slice of.
	sliceOf string
}

// judge returns the verdicts by kernel name. A device that has yet to be read has none.
func judge(groups []group, found findings, clusters storageNodes) map[string]verdict {
	verdicts := map[string]verdict{}
	bearers := map[blockdev.Member][]device{}
	for _, g := range groups {
		for _, d := range g.devices {
			v, ok := scene{g, found, clusters}.judge(d)
			if !ok {
				continue
			}
			verdicts[d.Name] = v
			if v.state == v1alpha1.DiskInUse && v.owner != nil {
				bearers[v.label.Member()] = append(bearers[v.label.Member()], d)
			}
		}
	}
	for _, devices := range bearers {
		slices.SortStableFunc(devices, func(a, b device) int {
			return slices.Compare(precedence(a, verdicts[a.Name]), precedence(b, verdicts[b.Name]))
		})
		for _, d := range devices[1:] {
			v := verdicts[d.Name]
			v.state = v1alpha1.DiskUnavailable
			v.cause = *because(ReasonDuplicate, "It has the same label as %s, which is in use. It is another path to that disk, "+
				"or a copy of it; detach it if it is a copy", devices[0].path)
			verdicts[d.Name] = v
		}
	}
	return verdicts
}

// precedence orders the devices that show one label. The one that the cluster already uses stays.
func precedence(d device, v verdict) []int {
	unless := func(b bool) int {
		if b {
			return 0
		}
		return 1
	}
	incumbent := slices.ContainsFunc(v.owner.Status.Devices, func(known v1alpha1.Device) bool {
		return known.ID == v.label.DeviceID && (known.Disk == d.object || (known.Database != nil && known.Database.Disk == d.object))
	})
	return []int{unless(incumbent), unless(v.label.Formatted), unless(!d.ReadOnly), unless(d.BackingFile == "")}
}

func (s scene) judge(d device) (verdict, bool) {
	f, ok := s.found.about(d)
	if !ok {
		return verdict{}, false
	}
	v := verdict{state: v1alpha1.DiskUnavailable, label: f.label, owner: s.clusters.owner(f.label), sliceOf: s.sliceOf(d)}
	if f.err != nil {
		v.cause = *cmp.Or(kernelUse(d, d),
			because(ReasonUnreadable, "It cannot be read (%v); check the disk, its cable and the kernel's log", f.err))
		return v, true
	}
	if v.owner != nil {
		if c := s.displacement(d); c != nil {
			v.cause = *c
			return v, true
		}
		if f.label.Role == blockdev.Log || (f.label.Role == blockdev.Database && f.label.ClusterID == "" && v.sliceOf == "" && !isKnownDatabase(v.owner, d)) {
			// It is neither the device whose ID it bears nor a copy of it, and it may not be wiped.
			v.cause = *because(ReasonAuxiliary, "It holds %s of the cluster %s", f.label.Description, v.owner.Spec.Cluster)
			return v, true
		}
		v.state = v1alpha1.DiskInUse
		v.cause = *because(ReasonFormatted, "It holds %s of the cluster %s", f.label.Description, v.owner.Spec.Cluster)
		if !f.label.Formatted {
			v.cause = *because(ReasonClaimed, "The cluster %s has claimed it and has yet to finish formatting it", v.owner.Spec.Cluster)
		}
		return v, true
	}

	if s.clusters.divided(f.label) {
		return s.judgeDivided(d, v), true
	}

	held := contents(d, f)
	if s.clusters.removed(f.label) {
		held = because(v1alpha1.DiskRemoved, "It has been removed from the cluster %s, and still holds %s", f.label.Cluster, f.label.Description)
	}
	if c := cmp.Or(s.obstacle(d), s.enclosure(d)); c != nil {
		v.cause = *c
		if held != nil {
			v.message = held.message + ". " + c.message
			// A disk is best described by its table; the use of a partition shows on that partition.
			if held.reason == ReasonPartitionTable && c.reason == ReasonOverlap && !d.isPartition() {
				v.reason = held.reason
			}
		}
		return v, true
	}
	if f.survey == nil {
		return verdict{}, false
	}
	switch v.blank = held == nil; {
	case held != nil && d.ReadOnly:
		v.cause = *because(held.reason, "%s, and is read-only; make it writable before wiping it", held.message)
	case held != nil:
		v.cause = *because(held.reason, "%s. If that is not needed, erase it with: keelson disk wipe %s", held.message, d.object)
		v.fingerprint = f.survey.fingerprint
	case d.ReadOnly:
		v.cause = *because(ReasonReadOnly, "It is blank but read-only; make it writable to use it")
	case v.sliceOf != "":
		v.state, v.cause = v1alpha1.DiskAvailable, *because(ReasonBlank, "It is a free slice of %s", v.sliceOf)
	case d.Size < v1alpha1.SmallestDisk:
		v.cause = *because(ReasonTooSmall, "It is blank, but its %d MiB are less than the %d GiB needed; use a larger disk", d.Size>>20, v1alpha1.SmallestDisk>>30)
	default:
		v.state, v.cause = v1alpha1.DiskAvailable, *because(ReasonBlank, "It is blank")
	}
	return v, true
}

// isKnownDatabase tells a database that is being formatted from one that another tool has made. Neither names its cluster.
func isKnownDatabase(owner *v1alpha1.StorageNode, d device) bool {
	return slices.ContainsFunc(owner.Status.Devices, func(known v1alpha1.Device) bool { return known.Database != nil && known.Database.Disk == d.object })
}

// judgeDivided is for a disk whose slices are for a cluster on this node. It may be wiped while none of them is in use.
func (s scene) judgeDivided(d device, v verdict) verdict {
	if c := kernelUse(d, d); c != nil {
		v.cause = *c
		return v
	}
	v.state = v1alpha1.DiskInUse
	v.cause = *because(ReasonDivided, "It holds %s of the cluster %s", v.label.Description, v.label.Cluster)
	if !v.label.Formatted {
		v.cause = *because(ReasonClaimed, "The cluster %s has claimed it, and it has yet to be divided into slices", v.label.Cluster)
	}
	if c := s.obstacle(d); c != nil {
		v.message += ". " + strings.TrimSuffix(c.message, adviceSelectAnother)
	} else if survey := s.finding(d).survey; survey != nil && !d.ReadOnly {
		v.fingerprint = survey.fingerprint
	}
	return v
}

// contents names what a device holds, or returns nil if nothing was found.
func contents(d device, f finding) *cause {
	switch {
	case f.label != nil:
		cluster := "another cluster"
		if f.label.Cluster != "" {
			cluster = "the cluster " + f.label.Cluster
		}
		if f.label.ClusterID != "" {
			cluster += " (" + f.label.ClusterID + ")"
		}
		return because(v1alpha1.DiskOtherCluster, "It holds %s, and belongs to %s, which has no StorageNode here", f.label.Description, cluster)
	case f.signature != nil:
		return because(string(f.signature.Use), "It holds %s", f.signature.Description)
	case len(d.Partitions) > 0:
		var names []string
		for _, part := range d.Partitions {
			names = append(names, part.Name)
		}
		return because(ReasonPartitionTable, "It has partitions (%s)", kit.Clip(strings.Join(names, ", "), maxField))
	case f.survey != nil && !f.survey.blank && f.survey.firstData < 0:
		return because(ReasonPartitionTable, "It had partitions when it was last read")
	case f.survey != nil && !f.survey.blank:
		return because(ReasonUnknownData, "It holds data of an unknown kind at byte %d", f.survey.firstData)
	}
	return nil
}
