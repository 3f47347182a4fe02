package launch

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
)

// blockNode lies in the container's own /dev, so giving it to the ceph user changes nothing on the node.
const blockNode = "/dev/keelson-block"

// member is one device of an OSD.
type member struct {
	role bluestore.Role
	// The source is a file in a directory, or else a disk, whose lasting name on the node is link if it has one.
	directory bool
	link      string
}

// members lists the OSD's devices. Settings describe only the data device so far.
func (o *OSD) members() []member {
	return []member{{role: bluestore.Data, directory: o.Directory, link: o.Link}}
}

// attach finds all of the OSD's devices, gives them to the ceph user, and returns their paths.
func (l *launcher) attach() (map[bluestore.Role]string, error) {
	paths := map[bluestore.Role]string{}
	for _, m := range l.OSD.members() {
		path, err := l.find(m)
		if err != nil {
			return nil, err
		}
		if err := os.Chown(path, l.uid, l.gid); err != nil {
			return nil, err
		}
		paths[m.role] = path
	}
	return paths, nil
}

func (l *launcher) prepareOSD() error {
	paths, err := l.attach()
	if err != nil {
		return err
	}
	if err := l.prepareDataDir(); err != nil {
		return err
	}
	if err := makeRoomForAIO("/proc/sys/fs"); err != nil {
		log.Print(err)
	}
	path := paths[bluestore.Data]
	if err := noteAttachment(crashDir, attachmentOf(path)); err != nil {
		log.Print(err)
	}
	label, err := blockdev.ReadLabel(path, bluestore.Data.Identify)
	if err != nil {
		return err
	}
	format, err := l.mayFormat(label)
	if err != nil {
		return err
	}
	if format {
		err = l.format(path)
	} else {
		_, err = run("ceph-bluestore-tool", "prime-osd-dir", "--no-mon-config", "--dev", path, "--path", l.dataDir())
	}
	if err != nil {
		return err
	}
	// Priming wrote files as root, and a keyring with the key that the OSD was made with.
	if err := errors.Join(l.linkBlock(path), l.prepareDataDir(), os.Chown(l.dataDir(), 0, 0), l.own(l.dataDir())); err != nil {
		return err
	}
	return l.expand(path)
}

// mayFormat needs both the device and the monitors to say that this OSD has never held anything.
func (s *Settings) mayFormat(label *blockdev.Label) (bool, error) {
	switch {
	case label == nil || label.DeviceID != s.OSD.UUID:
		return false, fmt.Errorf("the device does not carry the label of osd.%s (%s); it is left as it is", s.ID, s.OSD.UUID)
	case label.ClusterID != "" && label.ClusterID != s.FSID:
		return false, fmt.Errorf("the device belongs to cluster %s; it is left as it is", label.ClusterID)
	case label.Formatted:
		return false, nil
	case !s.OSD.New:
		return false, fmt.Errorf("osd.%s has held data, but its device's label says that it was never finished; it is left as it is", s.ID)
	}
	return true, nil
}

func (l *launcher) linkBlock(path string) error {
	link := filepath.Join(l.dataDir(), "block")
	if err := os.Remove(link); err != nil && !os.IsNotExist(err) {
		return err
	}
	return os.Symlink(path, link)
}

func (l *launcher) format(path string) error {
	key := filepath.Join(runDir, KeyFile)
	if err := errors.Join(l.resetToClaim(path), l.linkBlock(path), l.install(KeyFile, key)); err != nil {
		return err
	}
	_, err := run("ceph-osd", append(l.commonArgs(), "--mkfs", "--no-mon-config", "--osd-objectstore", "bluestore",
		"--osd-uuid", l.OSD.UUID, "--keyfile", key, "--osdspec-affinity", bluestore.Affinity(l.Cluster))...)
	return errors.Join(err, os.Remove(key))
}

// resetToClaim removes the traces of a format that was cut short. The claim goes back first, so that
// the device is never without an owner.
func (l *launcher) resetToClaim(path string) (err error) {
	// On a block device, O_EXCL fails if anybody else has it; on a file it does nothing.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_EXCL|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	device, err := blockdev.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	if started, err := bluestore.Read(device, device.Size()); started == nil || err != nil {
		return err
	}
	claim, err := blockdev.EncodeClaim(blockdev.Label{Cluster: l.Cluster, ClusterID: l.FSID, DeviceID: l.OSD.UUID})
	if err != nil {
		return err
	}
	if _, err := f.WriteAt(claim, 0); err != nil {
		return err
	}
	for _, region := range blockdev.Regions(device.Size()) {
		start := max(region.Offset, blockdev.ClaimSize)
		if _, err := f.WriteAt(make([]byte, region.Offset+region.Size-start), start); err != nil {
			return err
		}
	}
	return nil
}

// attachmentOf changes when a disk is detached and attached again, even under the same name from Linux 5.15 on.
func attachmentOf(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	number := fmt.Sprintf("%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
	// A file, a partition and an older kernel have no sequence number.
	sequence, _ := os.ReadFile(filepath.Join("/sys/dev/block", number, "diskseq"))
	return number + " " + string(sequence)
}

// find finds a disk by the UUID and the role in its label, whatever the kernel calls it today. It waits here
// for a disk that is missing, because a container that keeps exiting is restarted ever more slowly.
func (l *launcher) find(m member) (string, error) {
	if m.directory {
		return filepath.Join(DirectoryDir, BlockFile), os.Chown(DirectoryDir, l.uid, l.gid)
	}
	for attempt := 0; ; attempt++ {
		if found, err := blockdev.LinkKnown(l.OSD.UUID, m.link, blockNode, m.role.Identify); found || err != nil {
			return blockNode, err
		}
		if attempt%30 == 0 {
			log.Printf("Waiting for the disk with the label %s", l.OSD.UUID)
		}
		time.Sleep(2 * time.Second)
	}
}
