package launch

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestTheTakeoversFilesAreUnderstood(t *testing.T) {
	cluster, key := &v1alpha1.StorageCluster{Spec: v1alpha1.StorageClusterSpec{ID: "fsid"}}, driver.DiskKey("key")
	cluster.Name = "main"
	osd := model.InheritedOSD{UUID: "u", Database: true, Revoke: true, Encrypted: map[v1alpha1.DiskRole]string{"": "LVM-1", v1alpha1.RoleDatabase: "LVM-2"}}
	files, err := osd.Files(cluster, []driver.DiskKey{key}, "rook's")
	var settings Settings
	var keys DiskKeys
	if err := errors.Join(err, json.Unmarshal(files[PlanFile], &settings), json.Unmarshal(files[DiskKeysFile], &keys)); err != nil {
		t.Fatal(err)
	}
	want := Settings{Format: FormatOfUnits, Cluster: "main", FSID: "fsid", Inherit: &Inherit{
		UUID: "u", Database: true, Revoke: true, Encrypted: map[blockdev.Role]string{blockdev.Data: "LVM-1", blockdev.Database: "LVM-2"},
	}}
	if !reflect.DeepEqual(settings, want) {
		t.Errorf("the settings are %s", files[PlanFile])
	}
	if !reflect.DeepEqual(keys, DiskKeys{"u": {{ID: key.ID(), Passphrase: key.Passphrase("u")}, {Passphrase: "rook's"}}}) {
		t.Errorf("the keys are %v", keys)
	}
}
