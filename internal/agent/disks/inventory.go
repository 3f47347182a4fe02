package disks

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
)

// device is all that is known of a block device without opening it.
type device struct {
	blockdev.Device
	// object is the name of its Disk.
	object string
	kind   v1alpha1.DiskType
	// path and links are as the node sees them, under /dev.
	path  string
	links []string
	// mount is one of the places where it is mounted.
	mount string
	// loop is a loop device that is built on it. The kernel does not count that as a holder.
	loop string
	// medium is the same for all paths to one disk, and is empty if the hardware gives no such name.
	medium string
	// volumeOf is set for the volume of one of Keelson's claims.
	volumeOf *v1alpha1.DiskVolume
	// builtOn names the Disks that it is a holder of.
	builtOn []string
}

func (d device) mapping() *v1alpha1.DiskMapping {
	if d.MapperName == "" {
		return nil
	}
	return &v1alpha1.DiskMapping{
		Name: strings.ToValidUTF8(d.MapperName, "?"), UUID: strings.ToValidUTF8(d.MapperUUID, "?"), BuiltOn: d.builtOn[:min(len(d.builtOn), maxLinks)],
	}
}

// disk is the kernel's name for the whole disk.
func (d device) disk() string { return cmp.Or(d.Parent, d.Name) }

func (d device) isPartition() bool { return d.Parent != "" }

// storage is the same for all devices that lead to one medium.
func (d device) storage(diskSize int64) string {
	if shared := cmp.Or(d.medium, d.BackingFile); shared != "" {
		return fmt.Sprint(shared, " ", diskSize)
	}
	return d.disk()
}

// group is a disk with its partitions, and every other path to the same medium. One job at a time
// works on a group, or the agent's own exclusive opens would make its members look busy.
type group struct {
	key     string
	devices []device
}

// overlapping returns the other devices that share bytes with d.
func (g group) overlapping(d device) []device {
	return slices.DeleteFunc(slices.Clone(g.devices), func(o device) bool {
		return o.Name == d.Name || o.Start >= d.Start+d.Size || d.Start >= o.Start+o.Size
	})
}

func (g group) find(name string) (device, bool) {
	if i := slices.IndexFunc(g.devices, func(d device) bool { return d.Name == name }); i >= 0 {
		return g.devices[i], true
	}
	return device{}, false
}

func (p *Publisher) inventory() ([]group, error) {
	var volumes map[string]v1alpha1.DiskVolume
	if p.Volumes != nil {
		var err error
		if volumes, err = p.Volumes(); err != nil {
			return nil, err
		}
	}
	listed, err := p.list(p.DevDir, p.SysDir, slices.Collect(maps.Keys(volumes))...)
	if err != nil {
		return nil, err
	}
	mounts, err := readMounts(p.MountInfo)
	if err != nil {
		return nil, err
	}
	groups := arrange(p.Node.Name, p.DevDir, listed, mounts, onCloud(p.SysDir))
	for _, g := range groups {
		for i, d := range g.devices {
			// A volume is known by its claim, and is no Local disk whatever it looks like.
			if volume, ok := volumes[d.Path]; ok {
				d := &g.devices[i]
				d.path = "/dev/" + d.Name
				d.volumeOf, d.object, d.kind = &volume, v1alpha1.NodeLabel(p.Node.Name)+"."+volume.Claim, v1alpha1.DiskCloud
			}
		}
	}
	return groups, nil
}

func arrange(node, devDir string, listed []blockdev.Device, mounts mounts, cloud bool) []group {
	onNode := func(path string) string {
		relative, _ := filepath.Rel(devDir, path)
		return strings.ToValidUTF8(filepath.Join("/dev", relative), "?")
	}
	loops, sizes := map[string]string{}, map[string]int64{}
	for _, d := range listed {
		sizes[d.Name] = d.Size
		if d.Parent == "" {
			loops[d.BackingFile] = d.Name
		}
	}
	devices := make([]device, len(listed))
	for i, found := range listed {
		d := device{Device: found, path: onNode(found.Path)}
		for _, link := range found.Links {
			d.links = append(d.links, onNode(link))
		}
		d.mount, d.loop = mounts.of(d), cmp.Or(loops[d.path], loops[d.Path])
		devices[i] = d
	}
	nameMedia(devices)
	classify(devices, cloud)
	name(node, devices)

	beneath := map[string][]string{}
	for _, d := range devices {
		for _, holder := range d.Holders {
			beneath[holder] = append(beneath[holder], d.object)
		}
	}
	var groups []group
	index := map[string]int{}
	for _, d := range devices {
		d.builtOn = beneath[d.Name]
		key := d.storage(sizes[d.disk()])
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			groups = append(groups, group{key: key})
		}
		g := &groups[index[key]]
		g.devices = append(g.devices, d)
	}
	return groups
}

// mounts maps a device's number, as "major:minor", and its path to its first mount point. Btrfs
// reports a number of its own making, so only the path shows its device.
type mounts map[string]string

func readMounts(path string) (mounts, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	table, err := mountinfo.GetMountsFromReader(bytes.NewReader(content), nil)
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	found := mounts{}
	for _, mount := range slices.Backward(table) {
		found[fmt.Sprintf("%d:%d", mount.Major, mount.Minor)] = mount.Mountpoint
		if mount.FSType == "btrfs" {
			found[mount.Source] = mount.Mountpoint
		}
	}
	return found, nil
}

func (m mounts) of(d device) string {
	number := fmt.Sprintf("%d:%d", unix.Major(d.Number), unix.Minor(d.Number))
	for _, key := range append([]string{number, d.path}, d.links...) {
		if point := m[key]; point != "" {
			return point
		}
	}
	return ""
}
