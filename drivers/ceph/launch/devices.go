package launch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
	"keelson.dev/keelson/drivers/ceph/luks"
)

// ownDev is the container's own /dev, which is in memory. Giving a node there to the ceph user changes nothing on the node.
const ownDev = "/dev"

// Identify is the blockdev.Identifier for an OSD's devices of any role, whether or not they are encrypted.
func Identify(device io.ReaderAt, size int64) (*blockdev.Label, error) {
	label, encryptedErr := luks.Identify(device, size)
	if label != nil {
		return label, nil
	}
	// BlueStore has copies of its label, which may be readable although the start of the device is not.
	label, err := bluestore.Identify(device, size)
	if label != nil {
		return label, nil
	}
	return nil, cmp.Or(err, encryptedErr)
}

// device is one of an OSD's devices.
type device struct {
	blockdev.Member
	// raw is the disk or the file. path is what BlueStore uses: the same, or the decrypted contents.
	raw, path string
	// volume is nil unless the device has been unlocked.
	volume *luks.Volume
}

// findDisk finds a disk by the UUID and the role in its label, whatever the kernel calls it today. It returns nil if the
// node has none.
func findDisk(member blockdev.Member, link string) (*device, error) {
	node := filepath.Join(ownDev, "keelson-"+member.DeviceID+string(member.Role))
	if found, err := blockdev.LinkMember(member, link, node, Identify); !found {
		return nil, err
	}
	return &device{Member: member, raw: node, path: node}, nil
}

// needDisk is findDisk for a task, which does not wait.
func needDisk(member blockdev.Member) (*device, error) {
	found, err := findDisk(member, "")
	if found == nil {
		return nil, cmp.Or(err, errors.New("one of its disks is missing"))
	}
	return found, nil
}

// awaitDisk waits here for a disk that is missing, because a container that keeps exiting is restarted ever more slowly.
func awaitDisk(member blockdev.Member, link string) (*device, error) {
	for attempt := 0; ; attempt++ {
		if found, err := findDisk(member, link); found != nil || err != nil {
			return found, err
		}
		if attempt%30 == 0 {
			log.Printf("Waiting for the disk with the label %s %s", member.DeviceID, member.Role)
		}
		time.Sleep(2 * time.Second)
	}
}

// fileIn is the device of an OSD on a directory.
func fileIn(folder, uuid string) *device { return dataAt(filepath.Join(folder, BlockFile), uuid) }

func dataAt(path, uuid string) *device {
	return &device{Member: blockdev.Member{DeviceID: uuid}, raw: path, path: path}
}

// label is that of the contents, once an encrypted device has been unlocked.
func (d *device) label() (*blockdev.Label, error) { return blockdev.ReadLabel(d.path, Identify) }

// bluestoreLabel returns nil for a device that has only a claim, or nothing.
func (d *device) bluestoreLabel() (_ *bluestore.Label, size int64, _ error) {
	reader, err := blockdev.Open(d.path)
	if err != nil {
		return nil, 0, err
	}
	label, err := bluestore.Read(reader, reader.Size())
	return label, reader.Size(), errors.Join(err, reader.Close())
}

func (d *device) setLabelKey(setting bluestore.Setting) error {
	_, err := run("ceph-bluestore-tool", "set-label-key", "--no-mon-config", "--dev", d.path, "--key", setting.Key, "--value", setting.Value)
	return err
}

// keys returns the passphrases of the device's OSD, the present one first.
func (d *device) keys() ([]luks.Key, error) {
	text, err := os.ReadFile(givenFile(DiskKeysFile))
	var all DiskKeys
	if err != nil || json.Unmarshal(text, &all) != nil || len(all[d.DeviceID]) == 0 {
		return nil, errors.New("the disk is encrypted, and the operator has yet to give its key")
	}
	return all[d.DeviceID], nil
}

// unlock opens an encrypted device, after giving it the present key. If mayCreate, it first encrypts one that has only a claim.
func (d *device) unlock(mayCreate bool) error {
	keys, err := d.keys()
	if err != nil {
		return err
	}
	volume, err := d.loadVolume()
	if volume == nil && err == nil && mayCreate {
		volume, err = luks.Create(d.raw, ownDev, d.Member, keys[0])
	}
	if volume == nil || err != nil {
		return cmp.Or(err, errors.New("the device should be encrypted, and has no LUKS header of Keelson's; it is left as it is"))
	}
	if err := volume.Rekey(keys); err != nil {
		return err
	}
	return d.open(volume, keys[0])
}

func (d *device) open(volume *luks.Volume, key luks.Key) error {
	// A core dump would put decrypted data on the node's own disk.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	if err := volume.Unlock(key, d.raw+"-unlocked"); err != nil {
		return fmt.Errorf("unlocking the disk: %w", err)
	}
	d.volume, d.path = volume, d.raw+"-unlocked"
	return nil
}

// loadVolume returns nil while the device has its claim. A header behind that was cut short, and has never been opened.
func (d *device) loadVolume() (*luks.Volume, error) {
	none := func(io.ReaderAt, int64) (*blockdev.Label, error) { return nil, nil }
	if claim, err := blockdev.ReadLabel(d.raw, none); claim != nil || err != nil {
		return nil, err
	}
	return luks.Load(d.raw)
}

// unlockIfEncrypted is for a device that has been formatted.
func (d *device) unlockIfEncrypted() error {
	if label, err := d.label(); label == nil || !label.Encrypted {
		return err
	}
	return d.unlock(false)
}

// noteReady tells the agent what it cannot read through the encryption.
func (d *device) noteReady(needsDatabase bool) error {
	if d.volume == nil {
		return nil
	}
	return d.volume.NoteReady(needsDatabase)
}

// resetToClaim removes the traces of a format that was cut short. The claim goes back first, so that the device is never
// without an owner.
func (l *launcher) resetToClaim(d *device) (err error) {
	// On a block device, O_EXCL fails if anybody else has it; on a file it does nothing.
	f, err := os.OpenFile(d.path, os.O_RDWR|os.O_EXCL|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	// The agent has seen that a disk is blank, but zeros decrypt to noise.
	started, size, err := d.bluestoreLabel()
	if (started == nil && d.volume == nil) || err != nil {
		return err
	}
	claim, err := blockdev.EncodeClaim(blockdev.Label{Cluster: l.Cluster, ClusterID: l.FSID, DeviceID: d.DeviceID, Role: d.Role})
	if err != nil {
		return err
	}
	if _, err := f.WriteAt(claim, 0); err != nil {
		return err
	}
	for _, region := range blockdev.Regions(size) {
		start := max(region.Offset, blockdev.ClaimSize)
		if _, err := f.WriteAt(make([]byte, region.End()-start), start); err != nil {
			return err
		}
	}
	return nil
}

// link makes one of the links by which BlueStore finds its devices.
func link(dir, name string, d *device) error {
	path := filepath.Join(dir, name)
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Symlink(d.path, path)
}
