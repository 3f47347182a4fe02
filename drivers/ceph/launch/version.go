package launch

import (
	"fmt"
	"os"
	"os/exec"

	"keelson.dev/keelson/driver/steward"
)

// Version checks that the image has the programs of a cluster, and leaves their version as its last message.
func Version() error {
	for _, program := range []string{"ceph-mon", "ceph-mgr", "ceph-osd", "ceph-bluestore-tool", "ceph"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("it has no %s", program)
		}
	}
	out, err := exec.Command("ceph-mon", "--version").Output()
	if err != nil {
		return fmt.Errorf("ceph-mon --version failed: %w", err)
	}
	return os.WriteFile(steward.TerminationLog, out, 0o644)
}
