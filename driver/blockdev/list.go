//go:build linux

package blockdev

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Device is a disk or a partition, as sysfs describes it. A partition has the hardware properties of its disk.
type Device struct {
	// Name is the kernel's name for the device, such as sda1.
	Name string
	// Path is the path to open. Path and Links are under the devDir that was given to List.
	Path   string
	Links  []string
	Number uint64
	Size   int64
	// Sequence changes when other media appear under the same name. It is zero before Linux 5.15.
	Sequence uint64
	// Written counts the sectors that this node has written or discarded.
	Written uint64

	// Parent names the disk that a partition is on, and Start is the partition's offset. Parent is empty for a whole
	// disk.
	Parent string
	Index  int
	Start  int64
	// Partitions lists every partition that the kernel knows on a disk, including those that List leaves out.
	Partitions []Partition
	// Holders are the devices that are built on this one.
	Holders []string

	ReadOnly, Removable, Rotational bool
	Vendor, Model, Serial, WWID     string
	// Attachment is the disk's place in sysfs, which shows the buses that lead to it.
	Attachment string
	// Transport is set for NVMe: pcie, tcp, rdma, fc or loop.
	Transport string
	// BackingFile is set for a loop device.
	BackingFile string
	// MapperName and MapperUUID are set for a device-mapper device.
	MapperName, MapperUUID string
}

var placeholderWWID = regexp.MustCompile(`^(naa\.[35]?|eui\.)0+1?$`)

// HasPlaceholderWWID reports a WWID that enclosures and cheap SSDs give to every disk, such as naa.5000000000000001.
func (d Device) HasPlaceholderWWID() bool { return placeholderWWID.MatchString(d.WWID) }

// Partition is the place of a partition on its disk.
type Partition struct {
	Name  string
	Index int
	Region
}

// List returns the node's disks sorted by name, each followed by its partitions. It opens no device. It leaves out the
// volumes that are mapped for pods, any device that is built on them, and the mappings of unlocked disks.
// trusted are the paths of the volumes to list all the same, under those paths, because only Keelson's daemons use them.
func List(devDir, sysDir string, trusted ...string) ([]Device, error) {
	return list(devDir, sysfs(sysDir), deviceNumber, trusted...)
}

func list(devDir string, sys sysfs, numberOf func(path string) (uint64, bool), trusted ...string) ([]Device, error) {
	// Without this check, a missing directory would look like a node whose disks have all gone.
	if _, err := os.Stat(devDir); err != nil {
		return nil, fmt.Errorf("listing block devices: %w", err)
	}
	entries, err := os.ReadDir(string(sys.at("block")))
	if err != nil {
		return nil, fmt.Errorf("listing block devices: %w", err)
	}
	links := readLinks(devDir)
	// sysfs is not namespaced, so it may show devices that belong to another node.
	present := func(name string, dir sysfs) bool {
		number, ok := numberOf(filepath.Join(devDir, entryName(name)))
		return ok && number == dir.deviceNumber() && dir.bytes("size") > 0
	}

	volumes := map[uint64]string{}
	for _, path := range trusted {
		if number, ok := numberOf(path); ok {
			volumes[number] = path
		}
	}

	var devices []Device
	for _, entry := range entries {
		name := entry.Name()
		dir := sys.at("block", name)
		// Read the sequence first, so that Device.Open refuses the result if the media change during the other reads.
		sequence := dir.number("diskseq")
		partitions := dir.partitions(name)
		wanted := slices.DeleteFunc(slices.Clone(partitions), func(p Partition) bool { return !present(p.Name, dir.at(p.Name)) })
		isTrusted := len(volumes) > 0 && volumes[dir.deviceNumber()] != ""
		whole := isTrusted || present(name, dir)
		if !whole && len(wanted) == 0 || (!isTrusted && isVolume(sys, name)) || sys.isUnlocked(name) {
			continue
		}
		hardware := sys.hardware(name)
		hardware.Sequence = sequence
		add := func(d Device, dir sysfs) {
			d.Path = filepath.Join(devDir, entryName(d.Name))
			d.Links = links[d.Path]
			d = dir.withState(d)
			d.Path = cmp.Or(volumes[d.Number], d.Path)
			d.Holders = slices.DeleteFunc(d.Holders, sys.isUnlocked)
			devices = append(devices, d)
		}
		if whole {
			disk := hardware
			disk.Name, disk.Partitions = name, partitions
			add(disk, dir)
		}
		for _, p := range wanted {
			part := hardware
			part.Name, part.Parent, part.Index, part.Start = p.Name, name, p.Index, p.Offset
			add(part, dir.at(p.Name))
		}
	}
	for i := range devices {
		if d := &devices[i]; d.Serial == "" {
			d.Serial = virtioSerial(d)
		}
	}
	return devices, nil
}

// entryName converts a name from its spelling in sysfs, such as cciss!c0d0, to that in /dev.
func entryName(name string) string { return strings.ReplaceAll(name, "!", "/") }

func deviceNumber(path string) (uint64, bool) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return 0, false
	}
	return stat.Rdev, true
}

// readLinks maps each link target to its links. It resolves the links as text, because an absolute target refers to the
// node's /dev, wherever that is mounted in this container.
func readLinks(devDir string) map[string][]string {
	var dirs []string
	kinds, _ := os.ReadDir(filepath.Join(devDir, "disk"))
	for _, kind := range kinds {
		if strings.HasPrefix(kind.Name(), "by-") {
			dirs = append(dirs, filepath.Join(devDir, "disk", kind.Name()))
		}
	}
	links := map[string][]string{}
	for _, dir := range append(dirs, filepath.Join(devDir, "mapper")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			link := filepath.Join(dir, entry.Name())
			target, err := os.Readlink(link)
			if err != nil {
				continue
			}
			if !filepath.IsAbs(target) {
				target = filepath.Join(dir, target)
			} else if name, ok := strings.CutPrefix(target, "/dev/"); ok {
				target = filepath.Join(devDir, name)
			}
			links[target] = append(links[target], link)
		}
	}
	return links
}

// virtioSerial takes the serial number from udev's link. Reading it from sysfs would send a request to the disk, and so
// would hang if the disk did.
func virtioSerial(d *Device) string {
	for _, link := range d.Links {
		serial, ok := strings.CutPrefix(filepath.Base(link), "virtio-")
		if ok && filepath.Base(filepath.Dir(link)) == "by-id" {
			return strings.TrimSuffix(serial, fmt.Sprintf("-part%d", d.Index))
		}
	}
	return ""
}

// UnlockedPrefix starts the device-mapper name under which a daemon has an encrypted disk unlocked. Such a mapping is the
// daemon's way of holding its disk open, and is neither a disk nor a holder of one.
const UnlockedPrefix = "keelson-unlocked-"

func (s sysfs) isUnlocked(disk string) bool {
	return strings.HasPrefix(disk, "dm-") && strings.HasPrefix(s.at("block", disk).text("dm/name"), UnlockedPrefix)
}

// VolumeFile is the base name of the file behind each loop device that Keelson maps for a pod. From another mount
// namespace, the base name may be the only part of the path that is visible.
const VolumeFile = "keelson-volume"

var volumePaths = []string{"/csi.keelson.dev/", "/volumeDevices/", "/kubernetes.io/csi/"}

// isVolume reports whether a disk is a pod's volume, or is built on one. A tenant controls the contents of such a disk,
// so a label on it must never be trusted. A device that cannot be distinguished from a volume counts as one.
func isVolume(sys sysfs, disk string) bool {
	dir := sys.at("block", disk)
	if strings.HasPrefix(disk, "loop") {
		return isVolumeFile(dir.text("loop/backing_file"))
	}
	if id, ok := strings.CutPrefix(disk, "rbd"); ok {
		return isVolumeMapping(sys.at("bus/rbd/devices", id).text("config_info"))
	}
	return slices.ContainsFunc(dir.at("slaves").names(), func(lower string) bool {
		return isVolume(sys, diskOf(sys, lower))
	})
}

func isVolumeFile(file string) bool {
	file = strings.TrimSuffix(file, " (deleted)")
	// The kubelet's files are bind mounts, and one that has been detached shows as "/".
	if file == "" || file == "/" || path.Base(file) == VolumeFile {
		return true
	}
	return slices.ContainsFunc(volumePaths, func(part string) bool { return strings.Contains(file, part) })
}

// isVolumeMapping parses an RBD mapping of the form "<monitors> <options> <pool> <image> <snapshot>", and reports
// whether it is a pod's volume.
func isVolumeMapping(config string) bool {
	fields := strings.Fields(config)
	return len(fields) < 2 || strings.Contains(","+fields[1], ",name=keelson.")
}

func diskOf(sys sysfs, name string) string {
	for _, disk := range sys.at("block").names() {
		if strings.HasPrefix(name, disk) && sys.at("block", disk, name).number("partition") > 0 {
			return disk
		}
	}
	return name
}
