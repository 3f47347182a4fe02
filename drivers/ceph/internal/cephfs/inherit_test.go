package cephfs

import (
	"cmp"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestAnInheritedEntryIsReadBack(t *testing.T) {
	claim, created := driver.Claim{Namespace: "shop", Name: "pictures"}, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, c := range []struct {
		from model.InheritedVolume
		want indexEntry
	}{
		{
			model.InheritedVolume{Name: "csi-vol-1", Claim: claim, Created: created},
			indexEntry{Subvolume: "csi-vol-1@csi", Claim: claim, Created: created, Finished: true},
		},
		{
			model.InheritedVolume{Name: "snap-2", Source: "csi-vol-1", Named: "csi-snap-3", Size: 4, Created: created, Path: "/files"},
			indexEntry{Subvolume: "csi-vol-1@csi", Source: "csi-vol-1", Named: "csi-snap-3", Size: 4, Created: created, Path: "/files", Finished: true},
		},
	} {
		var got indexEntry
		text, err := c.from.IndexEntry()
		if err := cmp.Or(err, json.Unmarshal(text, &got)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s is read as %+v (%v)", text, got, err)
		}
	}
}
