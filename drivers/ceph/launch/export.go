package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"keelson.dev/keelson/driver/steward/ganesha"
)

const (
	// ExportPort is the NFS server's.
	ExportPort = 2049
	// ExportNamespace is where, in Export.Pool, it notes which clients may reclaim their locks.
	ExportNamespace = "keelson-nfs"
)

// Export is the part of Settings for an NFS server.
type Export struct {
	// Filesystem is its name in Ceph, if that is not Settings.ID.
	Filesystem string   `json:"filesystem,omitempty"`
	Path       string   `json:"path"`
	ReadOnly   bool     `json:"readOnly,omitempty"`
	Networks   []string `json:"networks"`
	Pool       string   `json:"pool"`
}

func (l *launcher) startExport() error {
	if len(l.Export.Networks) == 0 {
		return errors.New("the export allows no network")
	}
	if err := errors.Join(l.prepareContainer(), l.install(KeyringFile, adminKeyring)); err != nil {
		return err
	}
	user, conf := ganesha.Quote(l.Type+"."+l.ID), ganesha.Quote(filepath.Join(confDir, ConfFile))
	cmd, err := ganesha.Export{
		Server: l.FSID + "." + l.ID, Port: ExportPort, Path: l.Export.Path, ReadOnly: l.Export.ReadOnly, Networks: l.Export.Networks,
		Backend:  fmt.Sprintf("Name = CEPH; User_Id = %s; Filesystem = %s;", user, ganesha.Quote(cmp.Or(l.Export.Filesystem, l.ID))),
		Recovery: "RecoveryBackend = rados_ng;",
		// Ceph's client has a cache that its servers keep true, which Ganesha's own would not be.
		More: fmt.Sprintf(`MDCACHE { Dir_Chunk = 0; }
EXPORT_DEFAULTS { Attr_Expiration_Time = 0; }
CEPH { Ceph_Conf = %[1]s; }
RADOS_KV { ceph_conf = %[1]s; userid = %s; pool = %s; namespace = %s; }`, conf, user, ganesha.Quote(l.Export.Pool), ganesha.Quote(ExportNamespace)),
	}.Command()
	if err != nil {
		return err
	}
	if cmd.Err != nil {
		return errors.New("the image has no ganesha.nfsd, which spec.nfs needs")
	}
	options := "--admin-socket= --log-file="
	if l.Network.Encrypt {
		options += " --ms-client-mode=secure --ms-mon-client-mode=secure"
	}
	return syscall.Exec(cmd.Path, cmd.Args, append(os.Environ(), "CEPH_ARGS="+options))
}
