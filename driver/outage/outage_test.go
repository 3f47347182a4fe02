package outage_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/outage"
)

func TestAdviceFitsTheCause(t *testing.T) {
	const replace, remove = "keelson disk replace", "keelson node remove"
	up := driver.Node{Name: "n1", Up: true, Restarting: []string{"osd.7"}}
	pulled := v1alpha1.Device{Path: "/dev/sdb", Link: "/dev/disk/by-id/ata-Z1", Missing: true}
	for name, c := range map[string]struct {
		down       []outage.Daemon
		want, tool string
	}{
		"a dead node":            {[]outage.Daemon{{Name: "osd.0", Node: driver.Node{Name: "n2"}}, {Name: "osd.1", Node: driver.Node{Name: "n2"}}}, "Start n2, or", remove},
		"a pulled disk":          {[]outage.Daemon{{Name: "osd.0", Node: up, Device: pulled}}, "Put back n1:/dev/disk/by-id/ata-Z1, or", replace},
		"pulled while it starts": {[]outage.Daemon{{Name: "osd.7", Node: up, Device: pulled}}, "Put back", replace},
		"a planned restart":      {[]outage.Daemon{{Name: "osd.7", Node: up}}, "Keelson is restarting osd.7", ""},
		"a deleted pod":          {[]outage.Daemon{{Name: "osd.0", Node: up}}, "no fault in the node or disk of osd.0", ""},
		"a drain":                {[]outage.Daemon{{Name: "osd.0", Node: driver.Node{Name: "n1", Up: true, Cordoned: true}}}, "Uncordon n1", ""},
		"a drained node reboots": {[]outage.Daemon{{Name: "osd.0", Node: driver.Node{Name: "n1", Cordoned: true}}}, "Uncordon n1", ""},
		"two causes":             {[]outage.Daemon{{Name: "osd.7", Node: up}, {Name: "osd.0", Node: driver.Node{Name: "n2"}}}, "gone for good. Keelson is restarting osd.7", remove},
	} {
		got := outage.Advice(c.down)
		if !strings.Contains(got, c.want) || strings.Contains(got, replace) != (c.tool == replace) || strings.Contains(got, remove) != (c.tool == remove) {
			t.Errorf("%s: %s", name, got)
		}
	}
}
