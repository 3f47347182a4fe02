package devices

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// mostGroups is the API's limit for an entry, which has its own disks besides.
const mostGroups = 8

// disk is one listed data disk, or all that a filter selects.
type disk struct {
	config
	selector v1alpha1.DiskSelector
}

// metadataDevices returns those that a node or any of its devices names.
func metadataDevices(devices input.Value, node config) map[v1alpha1.DevicePath]bool {
	all := map[v1alpha1.DevicePath]bool{node.fast: true}
	for _, device := range devices.Items() {
		if at := device.Get("config", "metadataDevice"); at.Given() {
			all[Path(at)] = true
		}
	}
	return all
}

// listed reads a node's devices, and leaves out those that are metadata devices.
func listed(devices input.Value, node config) (disks []disk) {
	isFast, seen := metadataDevices(devices, node), map[v1alpha1.DevicePath]bool{}
	for _, device := range devices.Items() {
		switch path := Path(device.Get("fullpath").Or(device.Get("name"))); {
		case isFast[path]:
			device.Lose("left out of the data disks where it is also a metadataDevice")
		case seen[path]:
			device.Lose("left out: the device is listed before, and uses its first entry")
		default:
			seen[path] = true
			disks = append(disks, disk{node.forDevice(device.Get("config")), v1alpha1.DiskSelector{Paths: []v1alpha1.DevicePath{path}}})
		}
	}
	return disks
}

// group is the disks that have the same settings.
type group struct {
	settings
	disks    v1alpha1.DiskSelector
	database *v1alpha1.Database
}

// groupsOf puts like disks together. If pooled, disks may differ in their metadata devices, and then share them all.
func groupsOf(disks []disk, sizes map[v1alpha1.DevicePath]int64, pooled bool) (groups []*group) {
	type key struct {
		settings
		sliceBytes int64
	}
	byKey := map[key]*group{}
	for _, d := range disks {
		k := key{d.settings, sizes[d.fast]}
		if pooled {
			k.fast = ""
		}
		g := byKey[k]
		if g != nil {
			g.disks.Paths = append(g.disks.Paths, d.selector.Paths...)
		} else {
			g = &group{settings: d.settings, disks: d.selector}
			byKey[k], groups = g, append(groups, g)
		}
		if d.fast == "" {
			continue
		}
		if g.database == nil {
			g.database = &v1alpha1.Database{Size: *quantity(k.sliceBytes)}
		}
		g.database.Disks.Paths = input.AppendOnce(g.database.Disks.Paths, d.fast)
	}
	return groups
}

// arrange gives an entry its disks. Those with the node's settings are its own, and the others go in its groups.
func arrange(entry *v1alpha1.Storage, node settings, disks []disk, at input.Value) {
	checkSharing(disks)
	sizes := sliceSizes(disks)
	fill := func(pooled bool) (fits bool) {
		place(entry, node, groupsOf(disks, sizes, pooled))
		return len(entry.Groups) <= mostGroups
	}
	switch {
	case fill(false):
	case fill(true):
		at.Decide("an entry has room for %d groups, so disks that differ only in their metadataDevice share a group, and Keelson chooses which of those devices each gets", mostGroups)
	default:
		at.Reject("the disks' settings need %d groups, and an entry has room for %d; give more of them the same deviceClass, encryptedDevice and databaseSizeMB", len(entry.Groups), mostGroups)
		entry.Groups = nil
	}
}

func place(entry *v1alpha1.Storage, node settings, groups []*group) {
	// A disk goes to the first selector that lists it. Groups with a database come first, in case a metadata device is
	// also among the data disks under another of its names.
	rank := func(g *group) int {
		switch {
		case g.settings == node:
			return 2
		case g.database == nil:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return rank(a) - rank(b) })
	*entry = v1alpha1.Storage{Directories: entry.Directories, DeviceClass: node.class}
	// Directories have the entry's settings, so those must stay the node's.
	if last := len(groups) - 1; last >= 0 && (groups[last].settings == node || len(entry.Directories) == 0) {
		own := groups[last]
		entry.Disks, entry.DeviceClass, entry.Encrypted, entry.Database = &own.disks, own.class, own.encrypted, own.database
		groups = groups[:last]
	}
	for _, g := range groups {
		made := v1alpha1.DiskGroup{Disks: g.disks, DeviceClass: g.class, Database: g.database}
		if g.encrypted != entry.Encrypted {
			made.Encrypted = new(g.encrypted)
		}
		entry.Groups = append(entry.Groups, made)
	}
}
