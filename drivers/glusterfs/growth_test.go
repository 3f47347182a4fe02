package glusterfs

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
)

func TestAnEnlargedDiskRestartsItsDaemonOnce(t *testing.T) {
	plan := glusterd.Settings{Disks: []string{"a"}, Transport: glusterd.TLS}
	with := func(growth *v1alpha1.Growth) (string, []string) {
		devices := []v1alpha1.Device{{ID: "a", Path: "/dev/sdb", Growth: growth}}
		return revision(plan, devices), growthNotices([]driver.Node{{Name: "ash", Devices: devices}})
	}
	before, quiet := with(nil)
	pending, notices := with(&v1alpha1.Growth{FromBytes: 10, ToBytes: 20, UsableBytes: 10})
	grown, after := with(&v1alpha1.Growth{FromBytes: 10, ToBytes: 20, UsableBytes: 20})
	if released := fmt.Sprintf("%.8x", sha256.Sum256([]byte("[a] []"))) + string(glusterd.TLS); before != released {
		t.Errorf("an upgrade would restart the daemon: the revision is %s, and was %s", before, released)
	}
	if pending == before || grown != pending {
		t.Errorf("the revisions are %s, %s and %s", before, pending, grown)
	}
	if len(quiet)+len(after) > 0 || len(notices) != 1 || !strings.Contains(notices[0], "/dev/sdb on ash") {
		t.Errorf("the notices are %q, %q and %q", quiet, notices, after)
	}
}
