// Package cephvolume takes over the OSDs that are more than one plain device: those that ceph-volume has encrypted, or has
// given a metadata device.
//
// Keelson finds every device by its label, and such OSDs lack what it needs there. So between the end of Rook's daemon and
// the start of Keelson's, a pod adds the labels and a key slot, which Rook does not mind. After the point of no return,
// another removes ceph-volume's passphrase, which lies in the store of every monitor.
package cephvolume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Metadata is what an OSD has told the monitors about its devices. Each value is "1" for yes.
type Metadata struct {
	ID       int    `json:"id"`
	Database string `json:"bluefs_dedicated_db"`
	Log      string `json:"bluefs_dedicated_wal"`
}

// Survey is what is known of one OSD while Rook runs it. An encrypted device is unlocked then, and shows its label.
type Survey struct {
	UUID     string
	Metadata Metadata
	// Disks are those of its node.
	Disks []v1alpha1.Disk
	// ConfigKeys names all that the monitors' config-key store holds.
	ConfigKeys []string
}

func passphraseKey(uuid string) string { return "dm-crypt/osd/" + uuid + "/luks" }

// Examine returns the disk that holds an OSD's data, and what must be added to its labels, if anything. The error reads
// as the end of a sentence about the OSD.
func (s Survey) Examine() (data *v1alpha1.Disk, _ *model.InheritedOSD, _ error) {
	if s.Metadata.Log == "1" {
		return nil, nil, errors.New("has a device of its own for its write-ahead log. Move the log to the database with `ceph-volume lvm migrate`")
	}
	osd := &model.InheritedOSD{UUID: s.UUID, Database: s.Metadata.Database == "1", Encrypted: map[v1alpha1.DiskRole]string{}}
	data, err := s.find("", osd)
	if err == nil && osd.Database {
		_, err = s.find(v1alpha1.RoleDatabase, osd)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case !osd.Database && data.Status.Owner != nil && data.Status.Owner.NeedsDatabase:
		return nil, nil, errors.New("has lost its database since an earlier takeover. Have Rook make it anew")
	case osd.Database && len(osd.Encrypted) == 1:
		return nil, nil, errors.New("has only one of its two devices encrypted. Have Rook make it anew")
	case len(osd.Encrypted) > 0 && !slices.Contains(s.ConfigKeys, passphraseKey(s.UUID)):
		return nil, nil, fmt.Errorf("is encrypted, and the monitors have no %s. It cannot start again once its node has rebooted", passphraseKey(s.UUID))
	case !osd.Database && len(osd.Encrypted) == 0:
		return data, nil, nil
	}
	return data, osd, nil
}

// find returns the disk with a role, beneath its encryption, and notes that encryption.
func (s Survey) find(role v1alpha1.DiskRole, osd *model.InheritedOSD) (*v1alpha1.Disk, error) {
	// The encrypted device itself has Keelson's label too, if an earlier takeover was taken back.
	disk := model.Find(s.Disks, func(d *v1alpha1.Disk) bool {
		owner := d.Status.Owner
		return owner != nil && owner.DeviceID == s.UUID && owner.Role == role && !owner.Encrypted
	})
	if disk == nil {
		return nil, fmt.Errorf("has a %s device that Keelson's agent does not see; see `keelson disks`", strings.ToLower(cmp.Or(string(role), "data")))
	}
	mapping := disk.Status.Mapping
	if mapping == nil || !strings.HasPrefix(mapping.UUID, "CRYPT-") {
		return disk, nil
	}
	if !strings.HasPrefix(mapping.UUID, "CRYPT-LUKS2-") {
		return nil, errors.New("is encrypted, but not with LUKS2, and so has no room for Keelson's label. Have Rook make it anew")
	}
	volume := model.Find(s.Disks, func(d *v1alpha1.Disk) bool { return slices.Contains(mapping.BuiltOn, d.Name) })
	if volume == nil || volume.Status.Mapping == nil || volume.Status.Mapping.UUID == "" {
		return nil, errors.New("is encrypted, but not on a logical volume")
	}
	osd.Encrypted[role] = volume.Status.Mapping.UUID
	return volume, nil
}
