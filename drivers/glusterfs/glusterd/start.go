// Package glusterd runs in a node's Gluster container: it mounts the disks, starts glusterd, and is its steward.
package glusterd

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/steward"
)

const (
	// Format is the version of Settings.
	Format = 2
	// Port is glusterd's own, which its peers assume.
	Port = 24007
	// StewardPort lies just below Gluster's own.
	StewardPort = 24006
	// DevicesDir has a folder for each device, named by its ID, in which its bricks lie.
	DevicesDir = "/keelson/devices"
	// StateFolder is glusterd's, in the cluster's state folder.
	StateFolder = "glusterd"

	workDir = "/var/lib/glusterd"
)

// Settings says what to start.
type Settings struct {
	Format    int         `json:"format"`
	ClusterID string      `json:"clusterID"`
	Key       steward.Key `json:"key"`
	// Disks and Directories are IDs.
	Disks       []string `json:"disks,omitempty"`
	Directories []string `json:"directories,omitempty"`
	// Links say, by ID, where each disk was last seen.
	Links     map[string]string `json:"links,omitempty"`
	Transport Transport         `json:"transport,omitempty"`
}

// Start goes on without a device that cannot be used. Gluster then leaves its bricks down.
func Start() error {
	// Gluster does not start a brick again while its last process is a zombie.
	if err := steward.Reap(); err != nil {
		return err
	}
	settings, err := steward.ReadPlan[Settings](Format)
	if err != nil {
		return err
	}
	version, err := run("glusterd", "--version")
	if len(strings.Fields(string(version))) < 2 || err != nil {
		return errors.New("the image has no glusterd: spec.image must be a GlusterFS image")
	}
	if taken, err := net.Listen("tcp", fmt.Sprint(":", Port)); err != nil {
		return fmt.Errorf("a node can be part of one GlusterFS cluster only, and another has its port: %w", err)
	} else if err := taken.Close(); err != nil {
		return err
	}
	state := filepath.Join(steward.StateDir, StateFolder)
	if err := errors.Join(steward.KeepIdentity(steward.FilesDir, steward.StateDir), os.MkdirAll(state, 0o700), os.MkdirAll(workDir, 0o700)); err != nil {
		return err
	}
	if err := unix.Mount(state, workDir, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	// Setting up geo-replication, which is not offered, would take most of each start.
	for _, pattern := range []string{"/usr/libexec/glusterfs/gsyncd", "/usr/lib/*/glusterfs/gsyncd"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			_ = os.Remove(path)
		}
	}
	n := &node{version: strings.Fields(string(version))[1], transport: settings.Transport, devices: map[string]error{}}
	for _, id := range settings.Disks {
		n.devices[id] = mountDisk(settings.ClusterID, id, settings.Links[id], filepath.Join(DevicesDir, id))
	}
	for _, id := range settings.Directories {
		n.devices[id] = steward.Hold(filepath.Join(DevicesDir, id), id)
	}
	args, err := prepareTransport(settings)
	if err != nil {
		return err
	}
	n.started = time.Now()
	s := steward.Server{}
	(&steward.Folders{Root: n.mount, Limit: limit}).Handle(s)
	Describe.Handle(s, n.describe)
	Run.Handle(s, n.run)
	EraseBrick.Handle(s, n.eraseBrick)
	return s.Run(StewardPort, settings.Key, exec.Command("glusterd", append(args, "--no-daemon", "--log-file=/dev/stdout", "--log-level=WARNING")...))
}

// node is the steward.
type node struct {
	version   string
	transport Transport
	started   time.Time
	// devices says, by ID, why each cannot be used.
	devices map[string]error
	// commands lets one run at a time, since Gluster refuses a second.
	commands sync.Mutex
	mounts   sync.Mutex
}

const mountsDir = "/run/keelson-volumes"

// mount gives the steward a volume through Gluster's client, so that what it does there is replicated.
func (n *node) mount(volume string) (string, error) {
	n.mounts.Lock()
	defer n.mounts.Unlock()
	path := filepath.Join(mountsDir, volume)
	serves := func() error {
		var stat unix.Statfs_t
		err := unix.Statfs(path, &stat)
		if err == nil && stat.Type != unix.FUSE_SUPER_MAGIC {
			return errors.New("its client has not started")
		}
		return err
	}
	if serves() == nil {
		return path, nil
	}
	_ = unix.Unmount(path, unix.MNT_DETACH)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	// Only the client with this number may set limits.
	_, err := run("glusterfs", "--volfile-server=127.0.0.1", "--volfile-id="+volume, "--client-pid=-5", "--log-level=WARNING",
		"--attribute-timeout=0", "--entry-timeout=0", "--reader-thread-count=1", path)
	if err = cmp.Or(err, serves()); err != nil {
		return "", fmt.Errorf("mounting the volume %s: %w", volume, err)
	}
	return path, nil
}

// limit sets what `gluster volume quota limit-usage` does, which would need every node's glusterd: the
// bytes, and the default percentage at which to warn.
func limit(path string, size int64) error {
	value := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(size)), math.MaxUint64)
	return os.NewSyscallError("setting the quota", unix.Setxattr(path, "trusted.glusterfs.quota.limit-set", value, 0))
}
