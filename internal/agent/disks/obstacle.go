package disks

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
)

// cause is why a disk is in its state, and what a person can do about it.
type cause struct{ reason, message string }

func because(reason, format string, args ...any) *cause {
	return &cause{reason, fmt.Sprintf(format, args...)}
}

// scene is a group with all that is known about it.
type scene struct {
	group
	found    findings
	clusters storageNodes
}

func (s scene) finding(d device) finding {
	f, _ := s.found.about(d)
	return f
}

const adviceSelectAnother = "; select another disk"

// obstacle returns what uses any of d's bytes now, and so forbids writing to them. It is nil if nothing does.
func (s scene) obstacle(d device) *cause {
	for _, user := range append([]device{d}, s.overlapping(d)...) {
		if c := kernelUse(d, user); c != nil {
			return c
		}
		f, who := s.finding(user), subject(d, user)
		if owner := s.clusters.owner(f.label); owner != nil {
			return because(ReasonOverlap, "%s holds %s, which the cluster %s uses"+adviceSelectAnother, who, f.label.Description, owner.Spec.Cluster)
		}
		if user.loop != "" {
			return because(ReasonHeld, "%s is behind the loop device %s; detach that first", who, user.loop)
		}
		// A disk is busy if any partition is, which says nothing of the others.
		if f.busy && (user.isPartition() || !d.isPartition()) {
			return because(v1alpha1.DiskBusy, "%s is open exclusively, by a program, as swap or for a mount in a container; stop that first", who)
		}
	}
	return nil
}

// kernelUse returns the mount or the holder of user, which is d or overlaps it.
func kernelUse(d, user device) *cause {
	switch {
	case user.mount != "":
		return because(ReasonMounted, "%s is mounted at %s; unmount it first", subject(d, user), user.mount)
	case len(user.Holders) > 0:
		return because(ReasonHeld, "%s is part of %s; select that device instead, or take it apart first",
			subject(d, user), strings.Join(user.Holders, ", "))
	}
	return nil
}

func subject(d, other device) string {
	switch {
	case other.Name == d.Name:
		return "It"
	case other.Parent == d.Name:
		return "Its partition " + other.path
	case other.Name == d.Parent:
		return "Its disk " + other.path
	}
	return other.path + ", another path to the same storage,"
}

// enclosure returns why a partition is not space of its own: the kernel can find partitions on a
// disk that is used as a whole, in a RAID member's copy of a table or by chance in an OSD's data.
func (s scene) enclosure(d device) *cause {
	disk, ok := s.find(d.Parent)
	if !ok {
		return nil
	}
	f := s.finding(disk)
	switch {
	case d.Start == 0:
		return because(ReasonOverlap, "It starts at the first byte of %s; use or wipe that disk instead", disk.path)
	case s.sliceOf(d) != "":
	case f.label != nil:
		return because(ReasonOverlap, "It lies within %s, which as a whole holds %s", disk.path, f.label.Description)
	case f.signature != nil && f.signature.Use != blockdev.UsePartitionTable:
		return because(ReasonOverlap, "It lies within %s, which as a whole holds %s; wipe that disk to use it",
			disk.path, f.signature.Description)
	}
	return nil
}

// sliceOf names the Disk that d is a slice of, if any. A partition that somebody else has added or moved is no slice.
func (s scene) sliceOf(d device) string {
	disk, ok := s.find(d.Parent)
	if label := s.finding(disk).label; ok && label != nil && label.Role == blockdev.Slices && label.Formatted &&
		slices.Contains(blockdev.SlicesOf(disk.Size, label.SliceBytes), blockdev.Region{Offset: d.Start, Size: d.Size}) {
		return disk.object
	}
	return ""
}

// displacement returns why a device with one of Keelson's labels is not the way to reach that label.
func (s scene) displacement(d device) *cause {
	id := s.finding(d).label.DeviceID
	// A disk with a cloned WWID is in the group too, but shows other contents.
	others := slices.DeleteFunc(s.overlapping(d), func(o device) bool {
		label := s.finding(o).label
		return o.disk() != d.disk() && (label == nil || label.DeviceID != id)
	})
	for _, user := range append([]device{d}, others...) {
		if c := kernelUse(d, user); c != nil {
			return c
		}
	}
	if disk, ok := s.find(d.Parent); ok && s.finding(disk).label != nil {
		return s.enclosure(d)
	}
	return nil
}
