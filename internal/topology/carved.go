package topology

import (
	"regexp"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
)

// A cluster that was taken over may have disks that ceph-volume has carved into logical volumes. Such a volume follows the
// disk beneath it, as a slice does: the spec names the disk, and the volume is used, wiped and used again in its place.

// carvedName matches the names that ceph-volume gives, and so no volume that a person has made for something else.
var carvedName = regexp.MustCompile(`^ceph--[0-9a-f-]{40}-osd--(block|data|db)--[0-9a-f-]{40}$`)

func isCarved(disk *v1alpha1.DiskStatus) bool {
	return disk.Mapping != nil && len(disk.Mapping.BuiltOn) == 1 && carvedName.MatchString(disk.Mapping.Name)
}

// carvedFrom returns the disk that a logical volume follows, or nil.
func (n Node) carvedFrom(volume *v1alpha1.DiskStatus) *v1alpha1.Disk {
	if !isCarved(volume) {
		return nil
	}
	return n.diskNamed(volume.Mapping.BuiltOn[0])
}

// useOfCarved follows the disk only in what the volume was made for. A selector for data that happens to match a fast disk
// must not make OSDs of the volumes that have held databases.
func (n Node) useOfCarved(volume *v1alpha1.DiskStatus) use {
	disk := n.carvedFrom(volume)
	if disk == nil {
		return use{}
	}
	if u := n.Entry.useOf(&disk.Status); u.forDatabases == (carvedName.FindStringSubmatch(volume.Mapping.Name)[1] == "db") {
		return u
	}
	return use{}
}

func (n Node) hasCarved(disk *v1alpha1.Disk) bool {
	return slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool { return isCarved(&d.Status) && d.Status.Mapping.BuiltOn[0] == disk.Name })
}
