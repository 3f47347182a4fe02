package driver

import (
	"context"
	"errors"
	"io"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
)

// NodeDriver is the agent's side of one storage system. It may also implement BlockClient and FileClient.
type NodeDriver interface {
	// Name returns the same name as the Driver.
	Name() string
	// Identify is a blockdev.Identifier for the devices that this system has formatted.
	Identify(device io.ReaderAt, size int64) (*blockdev.Label, error)
	// FindDirectory returns the label and the size of the device that a cluster keeps in a directory. The label is nil
	// if there is none.
	FindDirectory(dir, cluster string) (*blockdev.Label, int64, error)
	// ClaimDirectory reserves space in a directory, and labels it. It must be atomic, and must overwrite nothing.
	ClaimDirectory(dir string, size int64, label blockdev.Label) error
	// EraseDirectory removes what a cluster keeps in a directory. It must fail while a daemon has that open.
	EraseDirectory(dir, cluster string) error
	// EraseState removes everything that the daemons keep in a cluster's state directory, except the identity.
	EraseState(dir string) error
	// Login returns the name of the credential with which this node would mount a volume, or an empty string if it
	// needs none. The name is published, so it must not be a secret.
	Login(m Mount) string
	// Clients finds out what this node's kernel can do, and chooses a client for each kind of volume.
	Clients(ctx context.Context) []v1alpha1.VolumeClient
}

// SetAsideSuffix is appended to the name of a directory in StateDir that is listed in Plan.SetAside.
const SetAsideSuffix = ".superseded"

// Mount is one volume on one node.
type Mount struct {
	// Dir is a directory in memory for this mount's own files. It survives a restart of the agent, but not a reboot.
	Dir string `json:"dir"`
	// Parent is the name of the Pool or Filesystem, and Name is the name of the volume.
	Parent string `json:"parent"`
	Name   string `json:"name"`
	// Attachment is the ID that Attach returned.
	Attachment string `json:"attachment,omitempty"`
	Node       string `json:"node"`
	// Client is the type of client that Clients had chosen when the volume was mounted.
	Client  v1alpha1.ClientType `json:"client"`
	Context map[string]string   `json:"context,omitempty"`
	Access  map[string]string   `json:"access,omitempty"`
	// Shared is true if the attachment is from AttachShared. With ReadOnly, the device must never write to the volume.
	Shared   bool `json:"shared,omitempty"`
	ReadOnly bool `json:"readOnly,omitempty"`
	// Scratch asks for a ReadOnly device that accepts writes and keeps them in memory, so that the filesystem on it can
	// replay its journal.
	Scratch bool `json:"scratch,omitempty"`
	// Throttled is true if the volume has limits that the kernel cannot enforce on this node. See Throttler.
	Throttled bool `json:"throttled,omitempty"`
}

// BlockClient is implemented by a NodeDriver that can turn a volume into a block device.
type BlockClient interface {
	// Map creates the block device, and returns its path. It fails if the attachment has ended.
	Map(ctx context.Context, m Mount) (device string, err error)
	// Refresh grows the device to the volume's current size.
	Refresh(ctx context.Context, m Mount) error
	// CheckMap returns an error if a mapped volume no longer works. It must not block.
	CheckMap(m Mount) error
	// Unmap undoes as much of Map as was done. With force, it proceeds even if the device is in use, and all I/O on the
	// device then fails. Once it has returned nil, nothing on this node can write to the volume.
	Unmap(ctx context.Context, m Mount, force bool) error
}

// FileClient is implemented by a NodeDriver that can mount a shared filesystem.
type FileClient interface {
	// MountFiles mounts the volume on the directory target.
	MountFiles(ctx context.Context, m Mount, target string, options []string) error
	// CheckFiles returns an error if a mounted volume no longer works. It must not block.
	CheckFiles(m Mount) error
	// ReleaseFiles stops whatever MountFiles started. The core has already unmounted the directory.
	ReleaseFiles(ctx context.Context, m Mount) error
}

// ErrFull is the cause of writes that wait until space is freed or a quota is raised.
var ErrFull = errors.New("the pool is full")

// Diagnoser is implemented by a NodeDriver that can find out why a volume's I/O is waiting.
type Diagnoser interface {
	// Diagnose returns the cause, worded for the owner of a pod, or nil if it knows of none. It wraps ErrFull if the
	// pool is full. It must not touch the mount, which may hang.
	Diagnose(ctx context.Context, m Mount) error
}

// WriteDeferrer is implemented by a BlockClient that can map a volume whose pool is full. Such a device keeps the
// writes of the mount operation in memory, so that a journal can be replayed, and stores them once there is room.
type WriteDeferrer interface {
	// DefersWrites reports whether Map found the pool full, and StopDeferring has not been called since.
	DefersWrites(m Mount) bool
	// StopDeferring makes all later writes wait until they are durable. It is called before any pod gets the volume.
	StopDeferring(m Mount) error
}

// RoomMaker is implemented by BlockVolumes whose clients' writes wait while the pool is full.
type RoomMaker interface {
	// MakeRoom starts letting the waiting writes through, for as short a time as it can. It does not wait, and it does
	// nothing if it has just done so. A node asks for this when a pod cannot stop in any other way.
	MakeRoom(ctx context.Context) error
}

// EvictableClient is implemented by a FileClient whose session the servers may end permanently. When that happens, the
// core tells the pods, and mounts the volume again.
type EvictableClient interface {
	// Evicted reports whether the volume that is mounted on target has lost its session. It may block.
	Evicted(m Mount, target string) bool
	// AbortFiles makes all I/O fail on every mount of an evicted client, so that nothing is read from its cache.
	AbortFiles(ctx context.Context, m Mount, target string) error
}

// LoginRequirer is implemented by a NodeDriver whose volumes could once be mounted without authentication. The agent
// then reports in Node.Mounts the mounts for which Login was empty, so the driver knows when the last one has gone.
type LoginRequirer interface {
	// RequiresLogin does nothing. It only marks the NodeDriver.
	RequiresLogin()
}

// FileMender is implemented by a FileClient whose mounts depend on a process that can be replaced while they are in use.
type FileMender interface {
	// MendFiles restarts that process if it has died. The agent calls it every few seconds, even while another call for
	// the volume is running, because that call may be waiting for the process.
	MendFiles(m Mount) error
}

// Throttler is implemented by a BlockClient that can limit a volume's I/O itself. Otherwise the core has the kernel limit
// the device, which needs cgroup v2.
type Throttler interface {
	// Throttle sets the limits of a mapped volume, and reports whether its client enforces them. One that was mapped with
	// Mount.Throttled must.
	Throttle(m Mount, limit v1alpha1.VolumeLimit) (enforced bool, err error)
}

// SnapshotOpener is implemented by the NodeDriver of a SnapshotLocator. It is called in a mover's pod, not in the agent, and may
// take hours.
type SnapshotOpener interface {
	// WithSnapshot calls use with the block snapshot m.Name. Of m, only Parent, Name, Context and Access are set. It must fail if
	// what was read may not have been the snapshot's contents, as when that was deleted meanwhile.
	WithSnapshot(ctx context.Context, m Mount, use func(OpenSnapshot) error) error
}

// OpenSnapshot is the contents of a block snapshot. ReadAt is called from several goroutines.
type OpenSnapshot interface {
	io.ReaderAt
	Size() int64
	// ListData calls found for ranges that together cover all that is not zero. They may overlap, and come in any order but one
	// at a time.
	ListData(ctx context.Context, found func(offset, length int64)) error
	// ListChanges does the same for all that differs from the snapshot base. It wraps ErrNotFound if it cannot compare the two,
	// as when base has been deleted.
	ListChanges(ctx context.Context, base string, found func(offset, length int64)) error
}

// IOCounter is implemented by a FileClient that counts I/O. The core reads the counters of block devices itself.
type IOCounter interface {
	// CountIO returns the totals of the volume that is mounted on target.
	CountIO(m Mount, target string) (IOCount, error)
}

// IOCount is the I/O of a volume since it was mounted.
type IOCount struct {
	Reads, Writes, ReadBytes, WrittenBytes int64
}
