// Package order is what the operator and the pod of a backup's job tell each other. An Order reaches the pod in a Secret,
// since it holds keys, and the Result comes back as the pod's termination message.
package order

import (
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
)

// Format is the version of an Order. While Keelson is upgraded, a job may have another version than the operator.
const Format = 1

// Order is one piece of work on a restic repository. It has exactly one of the tasks.
type Order struct {
	Format     int        `json:"format"`
	Repository Repository `json:"repository"`

	Save       *Save       `json:"save,omitempty"`
	Restore    *Restore    `json:"restore,omitempty"`
	Check      *Check      `json:"check,omitempty"`
	Forget     *Forget     `json:"forget,omitempty"`
	Identities *Identities `json:"identities,omitempty"`
}

// Writes reports whether the task changes the repository. The operator runs such a task only while no other uses it.
func (o *Order) Writes() bool { return o.Restore == nil }

// Fetch is the order of a job that copies a file volume from another site.
type Fetch struct {
	Format   int          `json:"format"`
	Driver   string       `json:"driver"`
	Snapshot driver.Mount `json:"snapshot"`
}

// Repository is a restic repository in a target.
type Repository struct {
	Target   remote.Location `json:"target"`
	Path     string          `json:"path"`
	Password string          `json:"password"`
	// BytesPerSecond is 0 for no limit.
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
}

// Save backs up the job's source volume, or a bucket.
type Save struct {
	Form v1alpha1.DataForm `json:"form"`
	Tags []string          `json:"tags"`
	// Parent is the restic snapshot of the same claim or Bucket that was taken last, if it is sound.
	Parent string `json:"parent,omitempty"`
	// Live is true if files may vanish meanwhile.
	Live   bool             `json:"live,omitempty"`
	Image  *Image           `json:"image,omitempty"`
	Bucket *remote.Location `json:"bucket,omitempty"`
}

// Image says how to open a block snapshot through its driver. If it is empty, the job's source volume shows the snapshot.
type Image struct {
	Driver   string       `json:"driver"`
	Snapshot driver.Mount `json:"snapshot"`
	// Base is the snapshot from which Parent was saved, if that still exists.
	Base string `json:"base,omitempty"`
}

// Restore fills the job's target volume, or a bucket.
type Restore struct {
	Form     v1alpha1.DataForm `json:"form"`
	ResticID string            `json:"resticID"`
	Bucket   *remote.Location  `json:"bucket,omitempty"`
	// Size is that of the claim that was backed up.
	Size int64 `json:"size,omitempty"`
	// Verify reads back what has been restored, and compares checksums. Objects are checked without a bucket.
	Verify bool `json:"verify,omitempty"`
	// Original is set if a verification also has the snapshot that the image was saved from.
	Original *Image `json:"original,omitempty"`
}

// Check reads the whole repository, and removes what is damaged so that the next backup stores it again.
type Check struct {
	// ResticIDs are the snapshots that the repository should hold.
	ResticIDs []string `json:"resticIDs"`
}

// IDTag, followed by a backup's ID, is a tag on each of its snapshots.
const IDTag = "id="

// Forget erases the snapshots of some backups.
type Forget struct {
	IDs []string `json:"ids"`
	// Prune also frees their space. restic refuses that while any snapshot is damaged.
	Prune bool `json:"prune,omitempty"`
}

// Identities saves the identities of StorageClusters, by their names.
type Identities struct {
	Files map[string][]byte `json:"files"`
}

// Result is how a task has ended. Kubernetes keeps 4096 bytes of it.
type Result struct {
	// Reason and Message are set if it has failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	ResticID      string `json:"resticID,omitempty"`
	BytesRead     int64  `json:"bytesRead,omitempty"`
	BytesUploaded int64  `json:"bytesUploaded,omitempty"`

	// Skipped says what a Save had to leave out.
	Skipped string `json:"skipped,omitempty"`

	// Forgotten repeats the IDs of a Forget.
	Forgotten []string `json:"forgotten,omitempty"`

	// Found describes the damage that a Check or a verification has found.
	Found string `json:"found,omitempty"`
	// Damaged holds the first characters of each snapshot that a Check has found incomplete. The more there are, the shorter
	// they get, so a sound snapshot may be taken for damaged but never the other way round.
	Damaged []string `json:"damaged,omitempty"`
}
