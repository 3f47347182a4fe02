package cluster

import (
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

func TestAClusterIsStoppedOnlyIfEveryStorageDaemonIsKnownToBe(t *testing.T) {
	for name, c := range map[string]struct {
		daemons  []v1alpha1.DaemonStatus
		up, want bool
	}{
		"its only OSD waits for a key": {[]v1alpha1.DaemonStatus{{Type: "mon", Running: true}, {Type: "osd"}}, true, true},
		"one of two runs":              {[]v1alpha1.DaemonStatus{{Type: "osd"}, {Type: "osd", Running: true}}, true, false},
		"the node is out of sight":     {[]v1alpha1.DaemonStatus{{Type: "osd"}}, false, false},
		"it has none":                  {nil, true, false},
	} {
		var member v1alpha1.StorageNode
		member.Spec.Node, member.Status.Daemons = "n1", c.daemons
		if got := allStopped("osd", []driver.Node{{Name: "n1", Up: c.up}}, []v1alpha1.StorageNode{member}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
