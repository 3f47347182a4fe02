package convert

import (
	"slices"
	"strings"

	"keelson.dev/keelson/internal/cli/convert/input"
)

// These options of CephFS would fail a mount. Those that only tune one client are kept, since the nodes skip them for
// the other.
var (
	setByKeelson  = []string{"name", "secret", "secretfile", "key", "conf", "fsid", "fs", "mds_namespace", "mon_addr", "ip", "nopoolperm"}
	oneClientOnly = []string{
		"recover_session", "snapdirname", "dirstat", "nodirstat", "ino32", "noino32", "noacl", "poolperm", "quotadf", "noquotadf",
		"require_active_mds", "norequire_active_mds", "pagecache", "nopagecache", "sparseread", "nosparseread", "abort_on_full",
		"osd_request_timeout", "osdtimeout", "cephx_require_signatures", "nocephx_require_signatures", "cephx_sign_messages",
		"nocephx_sign_messages", "debug",
	}
)

// mountOptions returns those of a class that work on every node.
func mountOptions(list input.Value, kind classKind, home *cluster) (kept []string) {
	for _, item := range list.Items() {
		for option := range strings.SplitSeq(item.Text(), ",") {
			name, mode, _ := strings.Cut(strings.TrimSpace(option), "=")
			switch {
			case name == "":
			case name == "ms_mode" && (kind == blockClass || !strings.HasSuffix(mode, "secure")):
				requireEncryptedMounts(item, home)
				item.Note("ms_mode is left out: Keelson chooses a mode that the cluster accepts")
			case kind == fileClass && slices.Contains(setByKeelson, name):
				item.Note("%s is left out: Keelson sets it", name)
			case kind == fileClass && name == "discard":
				item.Note("discard is left out: CephFS has no such option")
			case kind == fileClass && slices.Contains(oneClientOnly, name):
				item.Decide("%s is left out: only one of the kernel's client and ceph-fuse knows it, and a mount with the other would fail", name)
			case len(kept) <= mostMountOptions:
				kept = append(kept, strings.TrimSpace(option))
			}
		}
	}
	return kept
}

// mostMountOptions is the CRD's limit. One more is kept, so that the list is refused.
const mostMountOptions = 32

// requireEncryptedMounts checks the options of a kernel client, which are left out.
func requireEncryptedMounts(options input.Value, home *cluster) {
	switch {
	case !strings.Contains(options.Node().String(), "ms_mode=secure"):
	case home.isExternal():
		options.Refuse("Keelson does not configure an external Ceph, so the encryption could be lost; require it in that Ceph, and remove this")
	case home == nil || !home.Spec.Ceph.EncryptInTransit:
		options.Refuse("Keelson encrypts all of a cluster's traffic or none, so the encryption would be lost; convert this with a CephCluster that sets network.connections.encryption.enabled")
	}
}
