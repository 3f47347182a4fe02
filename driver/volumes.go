package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// Errors that the methods of Volumes wrap.
var (
	// ErrDiffers means that the name is taken by a volume or snapshot that differs from the one asked for.
	ErrDiffers = errors.New("it exists with other properties")
	// ErrInUse means that a volume cannot be deleted while it is attached or being copied.
	ErrInUse = errors.New("it is in use")
)

// ReasonTopology is the reason for kit.Stalled when a cluster has too few disks, hosts, racks or zones. While the
// cluster is still growing, the core reports it as a wait instead.
const ReasonTopology = "TopologyTooSmall"

// ReasonFull is the reason in DataState.Unusable when there is no space left.
const ReasonFull = "Full"

// ReasonCopying is the reason for kit.Waiting while the contents of a new volume or snapshot are being copied.
const ReasonCopying = "Copying"

// With errors.Is, these match an error from kit.Waiting or kit.Stalled that has one of the contract's reasons.
const (
	ErrTopology      = kit.Cause(ReasonTopology)
	ErrNoSpace       = kit.Cause(ReasonFull)
	ErrCopying       = kit.Cause(ReasonCopying)
	ErrRetireRefused = kit.Cause(ReasonRetireRefused)
)

// Block is implemented by a System that offers Pools.
type Block interface {
	Fencer
	// EnsurePool creates the pool, or updates it to match its spec.
	EnsurePool(ctx context.Context, c *Cluster, pool *v1alpha1.Pool) error
	// ObservePool reports the state of the pool. It wraps ErrNotFound if EnsurePool has not created it.
	ObservePool(ctx context.Context, c *Cluster, pool *v1alpha1.Pool) (DataState, error)
	// ReleasePool revokes the nodes' access and, if the deletion policy says so, erases the pool.
	ReleasePool(ctx context.Context, c *Cluster, pool *v1alpha1.Pool) error
	// BlockVolumes returns the volumes of one pool.
	BlockVolumes(c *Cluster, pool *v1alpha1.Pool) BlockVolumes
}

// PortNFS names the container port on which a Filesystem is exported.
const PortNFS = "nfs"

// File is implemented by a System that offers Filesystems.
type File interface {
	// EnsureFilesystem creates the filesystem, or updates it to match its spec.
	EnsureFilesystem(ctx context.Context, c *Cluster, fs *v1alpha1.Filesystem) error
	// FilesystemDaemons describes the filesystem's servers, which Kubernetes may schedule on any allowed node. The core
	// removes the servers that are not listed, and puts the one that has the port PortNFS behind a Service.
	FilesystemDaemons(ctx context.Context, c *Cluster, fs *v1alpha1.Filesystem) ([]Daemon, error)
	// ObserveFilesystem reports the state of the filesystem. It wraps ErrNotFound if EnsureFilesystem has not created
	// it.
	ObserveFilesystem(ctx context.Context, c *Cluster, fs *v1alpha1.Filesystem) (DataState, error)
	// ReleaseFilesystem prepares for the filesystem's servers to stop and, if the deletion policy says so, erases it.
	ReleaseFilesystem(ctx context.Context, c *Cluster, fs *v1alpha1.Filesystem) error
	// FileVolumes returns the volumes of one filesystem.
	FileVolumes(c *Cluster, fs *v1alpha1.Filesystem) Volumes
}

// DataState is what a storage system reports about the data of a Pool, Filesystem or ObjectStore.
type DataState struct {
	// Names become status.storedAs. They are optional.
	Names    []string
	Replicas int32
	// Coding is that of erasure-coded data. It may be left out if the spec gives it.
	Coding *v1alpha1.ErasureCoding
	// Protection describes the layout that is in force, such as "3 copies by host".
	Protection string
	// NoRedundancy is true if there is only one replica.
	NoRedundancy bool
	// Shortfall is set while some data has fewer replicas or chunks than the layout asks for.
	Shortfall Shortfall
	Space     Space
	// Fullness describes the fullest disk that holds any of the data, whatever has filled it. Quotas do not affect it.
	Fullness Fullness
	// SizesIgnored is true if a volume can hold more than its size.
	SizesIgnored bool
	// Unusable says why volumes cannot be created or used now, and is nil otherwise.
	Unusable error
	// Serving is true if requests are answered. A full pool is Unusable, but still Serving.
	Serving bool
	// Access is what a node needs to mount the volumes. It reaches the NodeDriver through a Secret.
	Access map[string][]byte
}

// Fullness says how close a disk is to accepting no more writes. The core uses it to erase deleted volumes early.
type Fullness int

// The levels of Fullness, in rising order.
const (
	// HasRoom means that the disk is not nearly full, or that the driver cannot tell.
	HasRoom Fullness = iota
	// NearlyFull means that writes will soon stop unless space is freed.
	NearlyFull
	// Full means that writes have stopped.
	Full
)

// Shortfall is what the least protected data of a Pool, Filesystem or ObjectStore lacks. The zero value means that
// nothing is missing.
type Shortfall struct {
	// Missing is the number of replicas or chunks that are missing.
	Missing int
	// Estimated is true if the storage system does not report that number. Missing is then the worst likely value.
	Estimated bool
}

// Volumes manages the volumes and snapshots of one Pool or Filesystem. The core never makes two calls for the same name
// at once.
type Volumes interface {
	// Create creates a volume. It returns kit.Waiting while it is still copying the source.
	Create(ctx context.Context, request VolumeRequest) (Volume, error)
	Get(ctx context.Context, name string) (Volume, error)
	// List returns the names of the volumes and snapshots that have not been deleted.
	List(ctx context.Context) ([]string, error)
	// Claimed describes each completely created volume, with the PersistentVolumeClaim that is recorded on it. It calls
	// skip for every volume, and leaves out those for which skip returns true.
	Claimed(ctx context.Context, skip func(name string) bool) ([]Claimed, error)
	// Rebind records another PersistentVolumeClaim's name on a volume. It writes nothing if the name is unchanged.
	Rebind(ctx context.Context, name string, claim v1alpha1.ClaimName) error
	// Expand grows a volume to at least the size. It never shrinks one.
	Expand(ctx context.Context, name string, size int64) (Volume, error)
	// Delete moves a volume to the trash if the Volumes implement Trash, and erases it otherwise. The volume's
	// snapshots and clones must stay intact. Delete returns nil if there is no such volume.
	Delete(ctx context.Context, name string) error
}

// Snapshots is implemented by Volumes that support snapshots and clones. Other Volumes never get a VolumeRequest with a
// Source.
type Snapshots interface {
	CreateSnapshot(ctx context.Context, volume, name string) (Snapshot, error)
	DeleteSnapshot(ctx context.Context, name string) error
}

// SnapshotCutter is implemented by Snapshots that can fix a snapshot's contents in much less time than CreateSnapshot takes.
// The core uses it while applications are frozen, and calls CreateSnapshot after it has thawed them.
type SnapshotCutter interface {
	CutSnapshot(ctx context.Context, volume, name string) error
	// DropCut undoes a CutSnapshot that CreateSnapshot has not followed. It returns nil if there is nothing to undo.
	DropCut(ctx context.Context, volume, name string) error
}

// SnapshotLocator is implemented by the Snapshots of a Pool whose NodeDriver is a SnapshotOpener. A backup then reads only what
// has changed, and needs no volume. Otherwise it reads all of a volume that is made from the snapshot.
type SnapshotLocator interface {
	// LocateSnapshot returns the Mount.Context with which to open a snapshot.
	LocateSnapshot(ctx context.Context, name string) (map[string]string, error)
}

// BlockVolumes are Volumes that have one writer at a time, and go to a trash when they are deleted.
type BlockVolumes interface {
	Volumes
	Trash
	// Attach gives the volume to one node, and returns the attachment's ID. A repeated call returns the same ID. Attach
	// returns an *AttachedError if another node has the volume.
	Attach(ctx context.Context, name, node string) (attachment string, err error)
	// Detach takes the volume from the node, or from any node if node is empty. If the node's client still has the
	// volume open, Detach fences that client first.
	Detach(ctx context.Context, name, node string) error
}

// SharedBlockVolumes is implemented by BlockVolumes that several nodes can have at once, for the access modes
// ReadWriteMany and ReadOnlyMany. Detach then takes the volume from one node, and fences only that one.
type SharedBlockVolumes interface {
	// AttachShared is Attach beside other nodes. It returns an *AttachedError if a node has the volume to itself.
	AttachShared(ctx context.Context, name, node string) (attachment string, err error)
}

// ClientProber is implemented by BlockVolumes that can reach a volume's client by way of the storage system. With it, pods fail
// over before Kubernetes has given up on their node, and never while they still write.
type ClientProber interface {
	// ProbeClient asks a node's client of a volume for a sign of life. Unlike other methods it may wait some seconds.
	ProbeClient(ctx context.Context, name, node string) (ClientState, error)
}

// ClientState is the result of a probe.
type ClientState int

// The values of ClientState.
const (
	// ClientUnknown means that the node has no client, or one that cannot be asked.
	ClientUnknown ClientState = iota
	ClientAnswers
	// ClientSilent means that the storage system itself works, and has asked in vain.
	ClientSilent
)

// SnapshotViewer is implemented by Snapshots that serve a read-only volume straight from its source, and cannot make an
// exact, writable copy by themselves. The core makes such a copy, from a read-only volume into an empty one.
type SnapshotViewer interface {
	// ViewsSnapshots does nothing. It only marks the Volumes.
	ViewsSnapshots()
}

// SpaceMeter is implemented by Volumes that can tell how much space each volume takes.
type SpaceMeter interface {
	// UsedBytes returns the space by the volumes' names, counted before replication. Unlike other methods it may take
	// minutes: the core calls it in the background, and less often the longer it takes.
	UsedBytes(ctx context.Context) (map[string]int64, error)
}

// Trash is implemented by Volumes that keep deleted volumes until the core asks to erase them. Get, List and Claimed do
// not return a volume that is in the trash.
type Trash interface {
	// Trash lists the volumes that Delete has moved there, including those that are being erased.
	Trash(ctx context.Context) ([]Deleted, error)
	// Restore takes a volume out of the trash, under its old name. It returns nil if that has already been done, and
	// wraps ErrNotFound if it is too late.
	Restore(ctx context.Context, volume Deleted) error
	// Erase starts erasing a volume in the trash, and returns nil without waiting for that to finish. The core repeats
	// the call for as long as the volume is listed.
	Erase(ctx context.Context, volume Deleted) error
}

// Deleted is a volume in the trash.
type Deleted struct {
	// ID distinguishes the volume from others that had the same name.
	ID    string
	Name  string
	Size  int64
	Claim Claim
	At    time.Time
	// Held is true while snapshots or clones share its data, so that it cannot be erased.
	Held bool
	// Erasing is true once the volume can no longer be restored.
	Erasing bool
	// ErasedPercent is the progress of erasing, from 0 to 100. It stays 0 if the driver cannot tell.
	ErasedPercent int
}

// Fencer lists and lifts the fences that Detach has created.
type Fencer interface {
	Fences(ctx context.Context, c *Cluster) ([]Fence, error)
	// Lift removes a fence. The core calls it once the fence's node has reported that it no longer holds the
	// attachment.
	Lift(ctx context.Context, c *Cluster, fence Fence) error
}

// Fence locks out the client of one attachment.
type Fence struct {
	Attachment string
	Node       string
	// Attached is when the node got the volume, and Address is the IP address of its client. Both are optional. The
	// core uses them to recognise a later machine with the same node name, whose reports say nothing about the client.
	Attached time.Time
	Address  string
}

// FenceKeeper is implemented by a Fencer that ends some fences on its own schedule, such as the fence of a deleted node
// once its client can never return. TendFences is called in every reconcile of the cluster, and must not wait.
type FenceKeeper interface {
	TendFences(ctx context.Context, c *Cluster) error
}

// AttachedError names the node that a volume is already attached to.
type AttachedError struct{ Node string }

func (e *AttachedError) Error() string {
	return fmt.Sprintf("the volume is attached to node %s", e.Node)
}

// VolumeRequest asks for a new volume.
type VolumeRequest struct {
	Name string
	Size int64
	// Source, if set, provides the volume's initial contents.
	Source *Source
	// ReadOnly is true if nothing will ever write to the volume.
	ReadOnly bool
	// Claim is stored with the volume.
	Claim Claim
}

// Source is a volume or snapshot in the same Pool or Filesystem.
type Source struct {
	Name     string
	Snapshot bool
}

// Claim is the record, stored with a volume, of the PersistentVolumeClaim that it was created for.
type Claim struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// FSType is empty for raw block volumes and for file volumes.
	FSType string `json:"fsType,omitempty"`
	// Raw is true for volumeMode Block.
	Raw         bool     `json:"raw,omitempty"`
	AccessModes []string `json:"accessModes,omitempty"`
}

// Rename sets the claim's namespace and name, and reports whether they have changed.
func (c *Claim) Rename(to v1alpha1.ClaimName) bool {
	differs := c.Namespace != to.Namespace || c.Name != to.Name
	c.Namespace, c.Name = to.Namespace, to.Name
	return differs
}

// Volume describes an existing volume.
type Volume struct {
	Size int64
	// Context is passed to the NodeDriver with each mount. It must not contain a key.
	Context map[string]string
}

// Claimed holds everything that is needed to recreate a volume's PersistentVolume.
type Claimed struct {
	Volume
	Name    string
	Claim   Claim
	Created time.Time
}

// Snapshot is a snapshot that is ready to use.
type Snapshot struct {
	Size    int64
	Created time.Time
}

// RefuseFields returns kit.Stalled if a Filesystem sets an optional field that the driver does not support. supported
// lists the fields by their names in the spec.
func RefuseFields(driver string, fs *v1alpha1.Filesystem, supported ...string) error {
	var fields []string
	for name, set := range map[string]bool{
		"replicas": fs.Spec.Replicas > 1, "erasureCoded": fs.Spec.ErasureCoded != nil, "quota": fs.Spec.Quota != nil,
		"failureDomain": fs.Spec.FailureDomain != "" && fs.Spec.FailureDomain != v1alpha1.DomainHost,
		"deviceClass":   fs.Spec.DeviceClass != "", "metadataDeviceClass": fs.Spec.MetadataDeviceClass != "",
		"compression": fs.Spec.Compression != "" && fs.Spec.Compression != "none", "nfs": fs.Spec.NFS != nil,
		"minAvailable": fs.Spec.MinAvailable > 0, "activeServers": fs.Spec.ActiveServers > 1,
	} {
		if set && !slices.Contains(supported, name) {
			fields = append(fields, "spec."+name)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	slices.Sort(fields)
	return kit.Stalled("NotOffered", "The driver %s cannot do what %s asks. Take that out", driver, kit.Names(fields))
}
