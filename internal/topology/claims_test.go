package topology

import (
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestAVolumeIsADeviceOnlyWhereItsSetIs(t *testing.T) {
	volume := &v1alpha1.DiskVolume{Cluster: "main", Claim: "main-set0-data-0"}
	for name, c := range map[string]struct {
		set      *v1alpha1.ClaimSet
		volumeOf *v1alpha1.DiskVolume
		want     int
	}{
		"the node has the set":                {&v1alpha1.ClaimSet{Cluster: "main", Name: "main-set0"}, volume, 1},
		"the node has another set":            {&v1alpha1.ClaimSet{Cluster: "main", Name: "main-set1"}, volume, 0},
		"the set has left a node that is off": {nil, volume, 0},
		"no pod has the volume yet":           {&v1alpha1.ClaimSet{Cluster: "main", Name: "main-set0"}, nil, 0},
		"it is the node's own disk":           {nil, nil, 1},
	} {
		disk := v1alpha1.Disk{Status: v1alpha1.DiskStatus{
			State: v1alpha1.DiskInUse, VolumeOf: c.volumeOf, Owner: &v1alpha1.DiskOwner{Cluster: "main", ClusterID: "id", DeviceID: "osd"},
		}}
		n := Node{Inventory: Inventory{Disks: []v1alpha1.Disk{disk}}, ClaimSet: c.set}
		if got := n.Devices("id", nil); len(got) != c.want {
			t.Errorf("%s: got %d devices, want %d", name, len(got), c.want)
		}
	}
}
