package driver

import (
	"context"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

// Peering is implemented by a System whose volumes can be mirrored to a cluster of the same driver on another site. It must
// also implement Keys, and give a ClientKey with spec.peer what the other site needs to read what its Grant holds.
//
// The two operators never speak to each other. Each leaves notes in its own cluster, and reads those in the other.
type Peering interface {
	// Notes returns this cluster's.
	Notes(c *Cluster) Notes
	// Reach returns the other site's cluster at once. secret is that of the key which it has given, and addresses are from an
	// earlier Remote.Check.
	Reach(c *Cluster, secret map[string][]byte, addresses []string) (Remote, error)
	// EnsureReceiver describes the daemon that copies the block volumes of these Pools from the other site.
	EnsureReceiver(ctx context.Context, c *Cluster, from Remote, pools []*v1alpha1.Pool) (Daemon, error)
	// ReleaseReceiver revokes that daemon's key.
	ReleaseReceiver(ctx context.Context, c *Cluster) error
}

// NoteReader reads a cluster's notes.
type NoteReader interface {
	// ReadNotes returns the notes whose names start with prefix.
	ReadNotes(ctx context.Context, prefix string) (map[string][]byte, error)
}

// Notes are small texts that are as durable as a cluster's data, and that the other site can read.
type Notes interface {
	NoteReader
	// WriteNote removes the note if text is nil.
	WriteNote(ctx context.Context, name string, text []byte) error
	// Answer returns what Remote.SendAnswer has left, or nil. ForgetAnswer removes that.
	Answer(ctx context.Context) ([]byte, error)
	ForgetAnswer(ctx context.Context) error
}

// Remote is the other site's cluster.
type Remote interface {
	NoteReader
	// ID is known without asking.
	ID() string
	// Check tries each address that mirroring needs, and names those that do not answer. It returns those by which the
	// cluster is found, if it could learn them.
	Check(ctx context.Context) (addresses []string, err error)
	// SendAnswer leaves a text for the other site's operator, which nobody else can read.
	SendAnswer(ctx context.Context, text []byte) error
	// Access returns the Mount.Access with which to read snapshots, in the Filesystem that has this StoredAs there.
	Access(storedAs string) map[string]string
}

// Mirrorable is implemented by Volumes that can be mirrored. Those of a Filesystem must also be a SnapshotLocator, and the
// core copies their snapshots. Those of a Pool must be BlockMirrors.
type Mirrorable interface {
	// StoredAs returns what the other site must know to find these volumes.
	StoredAs(ctx context.Context) (string, error)
}

// BlockMirrors is implemented by BlockVolumes that the storage system mirrors itself. A volume's copy has the same name, is
// left out by Claimed, cannot be attached, and goes to the trash when its original is deleted or is no longer mirrored.
type BlockMirrors interface {
	Mirrorable
	// Pair prepares the Pool for mirroring, in either direction. storedAs is the other site's, if that is known.
	Pair(ctx context.Context, with Remote, storedAs string) error
	// Send has the volume's present contents copied, and returns the time that the copy will report.
	Send(ctx context.Context, name string) (time.Time, error)
	// StopSending ends the mirroring of a volume. It returns nil if there is no such volume.
	StopSending(ctx context.Context, name string) error
	// Demote is Send for the last time, and makes the volume a copy.
	Demote(ctx context.Context, name string) (time.Time, error)
	// Received describes a copy.
	Received(ctx context.Context, name string) (Received, error)
	// Promote makes a copy a volume again, with the contents that Received describes. Unless force is true, it must be Final.
	Promote(ctx context.Context, name string, force bool) error
	// Discard moves a copy to the trash. It returns nil if there is none.
	Discard(ctx context.Context, name string) error
	// SetAside moves a volume that this site has written to the trash under another name, which makes room for a copy. It
	// returns nil if the name is free, or is that of a copy.
	SetAside(ctx context.Context, name, as string) error
}

// Received is the last whole state of a copy.
type Received struct {
	// At is zero if there is none.
	At time.Time
	// Final is true if nothing can have been written to the volume since.
	Final bool
}
