package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
	"keelson.dev/keelson/drivers/ceph/luks"
)

// Inherit is the part of Settings for an OSD that ceph-volume has made. Its DiskKeys end with ceph-volume's passphrase.
type Inherit struct {
	UUID string `json:"uuid"`
	// Database is true if Ceph says that the OSD runs with one. No label can tell.
	Database bool `json:"database,omitempty"`
	// Encrypted holds device-mapper's UUID of each logical volume that is encrypted.
	Encrypted map[blockdev.Role]string `json:"encrypted,omitempty"`
	// Revoke is for the second run, once there is no way back and while the OSD serves.
	Revoke bool `json:"revoke,omitempty"`
}

// Relabel gives the devices of an OSD that has stopped the labels and the key that Keelson's own have, after which it is
// started like any other. It only adds, so ceph-volume can still activate the OSD, until a second run revokes its passphrase.
func Relabel() error {
	settings, err := readSettings()
	if err != nil {
		return err
	}
	if settings.Inherit.Revoke {
		return settings.Inherit.revoke()
	}
	data, err := settings.inherit(blockdev.Data)
	if err != nil {
		return err
	}
	if settings.Inherit.Database {
		db, err := settings.inherit(blockdev.Database)
		if err != nil {
			return err
		}
		if err := cmp.Or(db.setLabelKey(bluestore.ClusterSetting(settings.FSID)), data.setLabelKey(bluestore.DatabaseFilled.Setting())); err != nil {
			return err
		}
		if err := db.noteReady(false); err != nil {
			return err
		}
	}
	return data.noteReady(settings.Inherit.Database)
}

// inherit finds and unlocks one of the OSD's devices.
func (s *Settings) inherit(role blockdev.Role) (*device, error) {
	member, volume := blockdev.Member{DeviceID: s.Inherit.UUID, Role: role}, s.Inherit.Encrypted[role]
	if volume == "" {
		return needDisk(member)
	}
	d, mappings, err := findMapped(member, volume)
	if err != nil {
		return nil, err
	}
	keys, err := d.keys()
	if err != nil {
		return nil, err
	}
	unlabelled, err := luks.Inherit(d.raw, luks.Token{Cluster: s.Cluster, ClusterID: s.FSID, DeviceID: member.DeviceID, Role: role}, keys, mappings)
	if err != nil {
		return nil, err
	}
	if err := d.open(unlabelled, keys[0]); err != nil {
		return nil, err
	}
	if label, err := d.label(); label == nil || label.Member() != member {
		return nil, cmp.Or(err, fmt.Errorf("the logical volume %s does not hold what it held when it was checked", volume))
	}
	return d, nil
}

// findMapped also names the mappings that are built on the device. Those outlast the pod that has made them.
func findMapped(member blockdev.Member, uuid string) (_ *device, mappings []string, _ error) {
	all, err := blockdev.List(blockdev.NodeDev, "/sys")
	i := slices.IndexFunc(all, func(d blockdev.Device) bool { return d.MapperUUID == uuid })
	if i < 0 {
		return nil, nil, cmp.Or(err, errors.New("the node has no active logical volume with the UUID "+uuid))
	}
	for _, d := range all {
		if slices.Contains(all[i].Holders, d.Name) {
			mappings = append(mappings, d.MapperName)
		}
	}
	node := filepath.Join(ownDev, "keelson-"+member.DeviceID+string(member.Role))
	return &device{Member: member, raw: node, path: node}, mappings, os.NewSyscallError("mknod", unix.Mknod(node, unix.S_IFBLK|0o600, int(all[i].Number)))
}

func (i *Inherit) revoke() error {
	for role := range i.Encrypted {
		d, err := needDisk(blockdev.Member{DeviceID: i.UUID, Role: role})
		if err != nil {
			return err
		}
		keys, keyErr := d.keys()
		volume, err := d.loadVolume()
		if volume == nil || keyErr != nil {
			return cmp.Or(keyErr, err, errors.New("the device has no LUKS header of Keelson's"))
		}
		if err := volume.Rekey(keys); err != nil {
			return err
		}
	}
	return nil
}
