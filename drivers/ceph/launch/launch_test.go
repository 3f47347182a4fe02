package launch

import (
	"testing"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
)

func TestMayFormat(t *testing.T) {
	for _, c := range []struct {
		name          string
		label         *blockdev.Label
		isNew, format bool
		refused       bool
	}{
		{"a claim", &blockdev.Label{ClusterID: "fsid", DeviceID: "uuid"}, true, true, false},
		{"a format that was cut short", &blockdev.Label{DeviceID: "uuid"}, true, true, false},
		{"a finished OSD that has yet to be up", &blockdev.Label{ClusterID: "fsid", DeviceID: "uuid", Formatted: true}, true, false, false},
		{"a claim on an OSD that has held data", &blockdev.Label{ClusterID: "fsid", DeviceID: "uuid"}, false, false, true},
		{"no label", nil, true, false, true},
		{"another OSD", &blockdev.Label{ClusterID: "fsid", DeviceID: "other"}, true, false, true},
		{"another cluster", &blockdev.Label{ClusterID: "other", DeviceID: "uuid"}, true, false, true},
	} {
		settings := &Settings{FSID: "fsid", OSD: &OSD{UUID: "uuid", New: c.isNew}}
		if format, err := settings.mayFormat(c.label); format != c.format || (err != nil) != c.refused {
			t.Errorf("%s: got %v, %v", c.name, format, err)
		}
	}
}

func TestMayFormatDatabase(t *testing.T) {
	claim, database := &blockdev.Label{}, &blockdev.Label{Formatted: true}
	for name, c := range map[string]struct {
		state           bluestore.DatabaseState
		label           *blockdev.Label
		format, refused bool
	}{
		"a claimed slice":                 {bluestore.NoDatabase, claim, true, false},
		"a slice that was just encrypted": {bluestore.NoDatabase, nil, true, false},
		"an addition that was cut short":  {bluestore.DatabaseAdding, database, true, false},
		"one that another tool has left":  {bluestore.NoDatabase, database, false, true},
		"one that is being filled":        {bluestore.DatabaseAdded, database, false, false},
		"a claim in place of a lost one":  {bluestore.DatabaseFilled, claim, false, true},
		"a state from a later version":    {"other", nil, false, true},
	} {
		if format, err := mayFormatDatabase(c.state, c.label); format != c.format || (err != nil) != c.refused {
			t.Errorf("%s: got %v, %v", name, format, err)
		}
	}
}
