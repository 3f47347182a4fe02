package launch

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
)

func (l *launcher) prepareOSD() error {
	data, format, err := l.attachData()
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chown(data.path, l.uid, l.gid), l.prepareDataDir()); err != nil {
		return err
	}
	if err := makeRoomForAIO("/proc/sys/fs"); err != nil {
		log.Print(err)
	}
	if err := noteAttachment(crashDir, attachmentOf(data.raw)); err != nil {
		log.Print(err)
	}
	if format {
		err = l.format(data)
	} else {
		_, err = run("ceph-bluestore-tool", "prime-osd-dir", "--no-mon-config", "--dev", data.path, "--path", l.dataDir())
	}
	if err != nil {
		return err
	}
	if err := link(l.dataDir(), BlockFile, data); err != nil {
		return err
	}
	db, err := l.attachDatabase(data)
	if err == nil && db != nil {
		err = db.noteReady(false)
	}
	if err != nil {
		return err
	}
	// Priming wrote files as root, and a keyring with the key that the OSD was made with.
	if err := errors.Join(l.prepareDataDir(), os.Chown(l.dataDir(), 0, 0), l.own(l.dataDir())); err != nil {
		return err
	}
	if err := l.expand(data); err != nil {
		return err
	}
	return data.noteReady(db != nil)
}

// attachData finds the OSD's data device and unlocks it, and reports whether it has to be formatted.
func (l *launcher) attachData() (data *device, format bool, err error) {
	switch {
	case l.OSD.Directory:
		data, err = fileIn(DirectoryDir, l.OSD.UUID), os.Chown(DirectoryDir, l.uid, l.gid)
	case l.OSD.Volume != "":
		data = dataAt(l.OSD.Volume, l.OSD.UUID)
	default:
		data, err = awaitDisk(blockdev.Member{DeviceID: l.OSD.UUID}, l.OSD.Link)
	}
	if err != nil {
		return nil, false, err
	}
	label, err := data.label()
	if err != nil {
		return nil, false, err
	}
	if format, err = l.mayFormat(label); err != nil || !label.Encrypted {
		return data, format, err
	}
	if err := data.unlock(format); err != nil {
		return nil, false, err
	}
	// The LUKS header learns of a finished format only afterwards, so the contents have the last word.
	if label, err = data.label(); err != nil || (label == nil && format) {
		return data, format, err
	}
	format, err = l.mayFormat(label)
	return data, format, err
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

func (l *launcher) format(data *device) error {
	key := filepath.Join(runDir, KeyFile)
	if err := errors.Join(l.resetToClaim(data), link(l.dataDir(), BlockFile, data), l.install(KeyFile, key)); err != nil {
		return err
	}
	_, err := run("ceph-osd", append(l.commonArgs(), "--mkfs", "--no-mon-config", "--osd-objectstore", "bluestore",
		"--osd-uuid", l.OSD.UUID, "--keyfile", key, "--osdspec-affinity", bluestore.Affinity(l.Cluster))...)
	return errors.Join(err, os.Remove(key))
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
