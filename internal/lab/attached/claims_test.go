package attached

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/process"
)

// The lab's folder may itself be on FUSE, and is then mounted in every node.
func TestOnlyANodesOwnFilesystemsAreItsOwn(t *testing.T) {
	host := process.ParseMounts("1 0 0:50 / /home rw - fuse.sshfs home rw\n")
	private := withoutDevices(process.ParseMounts(`2 0 0:50 /lab /var/lib rw - fuse.sshfs home rw
3 0 0:60 / /dev rw - tmpfs tmpfs rw
4 0 0:61 / /var/lib/kubelet/volume rw - fuse.keelson image rw
5 0 0:61 / /in/a/pod rw - fuse.keelson image rw
`), host)

	if got := fuseDevices(private); !slices.Equal(got, []uint64{unix.Mkdev(0, 61)}) {
		t.Errorf("would abort %v", got)
	}
	for minor, want := range map[uint32]bool{0: false, 50: false, 60: true, 61: true, 62: false} {
		if got := (claim{Filesystem: unix.Mkdev(0, minor)}).belongsTo(Node{}, private); got != want {
			t.Errorf("a device on filesystem 0:%d is the node's: %t", minor, got)
		}
	}
}

// This process stands in for a node that is booting.
func TestANodeThatStillSeesTheHostsFilesClaimsNone(t *testing.T) {
	self, err := process.Identify(os.Getpid())
	if err != nil || !self.Alive() || (Node{Init: self}).hasOwnRoot() {
		t.Errorf("the host's root counts as a node's own (%v)", err)
	}
}
