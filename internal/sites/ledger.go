// Package sites is what two sites agree on about a Mirror.
//
// Each site keeps a Ledger for the Mirror in its own storage system, where it outlasts Kubernetes and where the other site
// can read it. No site writes the other's. Next decides, from the two ledgers alone, when the right to write passes:
//
//	Primary ── Demoting ── Demoted ──── the other is promoted ──── Secondary ── Promoting ── Primary
//	              └── both have written, and a person says so ── Resyncing ──┘
package sites

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// NotePrefix, followed by a Mirror's namespace/name, names the note that holds its Ledger.
const NotePrefix = "mirror/"

const format = 1

// Ledger is one site's record of a Mirror. The zero value is that of a site which has none.
type Ledger struct {
	Format int                  `json:"format"`
	State  v1alpha1.MirrorState `json:"state,omitempty"`
	// Ended is true once the Mirror has been deleted. Only this, and never a missing ledger, makes the other site let go.
	Ended bool `json:"ended,omitempty"`

	// Epoch is new at each promotion, and a secondary has that of its primary. From is the epoch before, and Forced is true
	// if that had not been received to its end.
	Epoch  string `json:"epoch,omitempty"`
	From   string `json:"from,omitempty"`
	Forced bool   `json:"forced,omitempty"`
	// Turns counts this site's promotions and resyncs, so that no approval counts twice.
	Turns int `json:"turns,omitempty"`
	// Copies is true during a promotion if the volumes are copies, and not this site's own from before a demotion.
	Copies bool `json:"copies,omitempty"`
	// Wants is stored before a site looks whether it may be promoted. Of two that do so at once, at least one sees the other.
	Wants bool `json:"wants,omitempty"`
	// Followed is true while the other site asks for copies.
	Followed bool `json:"followed,omitempty"`

	// Interval is the primary's.
	Interval time.Duration `json:"interval,omitempty"`
	Items    []Item        `json:"items,omitempty"`
	// Skipped names the primary's claims that cannot be mirrored. Missing names those that a promotion has had to go without.
	Skipped []string `json:"skipped,omitempty"`
	Missing []string `json:"missing,omitempty"`

	// SkippedBuckets names those whose stores are not replicated.
	Buckets        []Bucket `json:"buckets,omitempty"`
	SkippedBuckets []string `json:"skippedBuckets,omitempty"`
	// Alone is true from a forced promotion until one site follows the other. Apart lists the Buckets that this site has severed.
	Alone bool     `json:"alone,omitempty"`
	Apart []Bucket `json:"apart,omitempty"`
}

// Token is what an approval must name. It is empty for a site that has no data.
func (l *Ledger) Token() string {
	if l.Epoch == "" {
		return ""
	}
	return fmt.Sprint(l.Epoch, "-", l.Turns)
}

// Bucket is one that is open only on the primary.
type Bucket struct {
	Name   string    `json:"name"`
	Store  string    `json:"store"`
	S3Name string    `json:"s3Name"`
	Since  time.Time `json:"since"`
	// Cut is how far a secondary's copy is.
	Cut Cut `json:"cut,omitzero"`
}

// FindBucket returns nil unless the Bucket is listed. A Ledger that is nil has none.
func (l *Ledger) FindBucket(name string) *Bucket {
	if l == nil {
		return nil
	}
	if i := slices.IndexFunc(l.Buckets, func(b Bucket) bool { return b.Name == name }); i >= 0 {
		return &l.Buckets[i]
	}
	return nil
}

// Synced is zero for a Bucket that is nil.
func (b *Bucket) Synced() time.Time {
	if b == nil {
		return time.Time{}
	}
	return b.Cut.At
}

// Item is one volume. It has the same name on both sites.
type Item struct {
	Description
	// Since is when this site first listed it, or when a secondary learnt that it is leaving.
	Since time.Time `json:"since"`
	// Cuts are the states that the primary offers, or that a secondary holds. The newest is the last.
	Cuts []Cut `json:"cuts,omitempty"`
	// Leaving is true while the mirroring of the volume is being undone.
	Leaving bool `json:"leaving,omitempty"`

	// The rest is for a file volume. Pending is stored before its snapshot is taken, and before it is copied.
	Pending *Cut `json:"pending,omitempty"`
	// Dirty is true while a copy holds something other than its last Cut.
	Dirty bool `json:"dirty,omitempty"`
	// Done is the step of a job that has succeeded, until what follows from it has been stored.
	Done string `json:"done,omitempty"`
	// Failure is the last words of a job, until one succeeds.
	Failure  string    `json:"failure,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
}

// Description is what a site needs to make a volume's copy, and its PersistentVolume.
type Description struct {
	Name   string              `json:"name"`
	Kind   v1alpha1.VolumeKind `json:"kind"`
	Parent string              `json:"parent"`
	// StoredAs is that of the parent, on the site that has written the ledger.
	StoredAs string       `json:"storedAs,omitempty"`
	Size     int64        `json:"size"`
	Claim    driver.Claim `json:"claim"`

	Class           string                               `json:"class,omitempty"`
	AttributesClass *string                              `json:"attributesClass,omitempty"`
	MountOptions    []string                             `json:"mountOptions,omitempty"`
	Reclaim         corev1.PersistentVolumeReclaimPolicy `json:"reclaim,omitempty"`
}

// Handle is that of the volume in one of the two clusters.
func (d Description) Handle(cluster string) handle.Handle {
	return handle.Handle{Kind: d.Kind, Cluster: cluster, Parent: d.Parent, Name: d.Name}
}

// Cut is a volume's contents at one instant.
type Cut struct {
	At time.Time `json:"at,omitzero"`
	// Final is true if nothing has been written since.
	Final bool `json:"final,omitempty"`
	// A file volume's is a snapshot, which has the same name on both sites. Context says where this site has it.
	Snapshot string            `json:"snapshot,omitempty"`
	Context  map[string]string `json:"context,omitempty"`
}

// Last returns the newest Cut, or a zero one. An Item that is nil has none.
func (i *Item) Last() Cut {
	if i == nil || len(i.Cuts) == 0 {
		return Cut{}
	}
	return i.Cuts[len(i.Cuts)-1]
}

// Holds reports whether a copy has the newest state that its primary offers.
func (i *Item) Holds(theirs *Item) bool {
	own, offered := i.Last(), theirs.Last()
	if theirs.Kind == v1alpha1.FileVolume {
		return own.Snapshot != "" && own.Snapshot == offered.Snapshot && !i.Dirty
	}
	return !own.At.IsZero() && own.At.Equal(offered.At) && own.Final == offered.Final
}

// Find returns nil unless the volume is mirrored. A Ledger that is nil has none.
func (l *Ledger) Find(name string) *Item {
	if l == nil {
		return nil
	}
	if i := slices.IndexFunc(l.Items, func(item Item) bool { return item.Name == name && !item.Leaving }); i >= 0 {
		return &l.Items[i]
	}
	return nil
}

// Claims names those of the volumes that are mirrored, and those that could not be.
func (l *Ledger) Claims() []string {
	names := slices.Clone(l.Skipped)
	for _, item := range l.Items {
		if !item.Leaving {
			names = append(names, item.Claim.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Encode returns the text of the note.
func (l *Ledger) Encode() []byte {
	l.Format = format
	text, _ := json.Marshal(l) // It is plain data, which always encodes.
	return text
}

// Decode takes nil for a note that does not exist. It refuses names that Keelson would not have written, since they may come
// from the other site.
func Decode(text []byte, namespace string) (*Ledger, error) {
	l := &Ledger{}
	if text == nil {
		return l, nil
	}
	if err := json.Unmarshal(text, l); err != nil || l.Format != format {
		return nil, kit.Stalled("LedgerUnreadable", "The Mirror's record is damaged, or is from a later version of Keelson. Upgrade both sites to the same")
	}
	for _, item := range l.Items {
		if err := item.check(namespace); err != nil {
			return nil, kit.Stalled("LedgerUnreadable", "The Mirror's record is damaged: %v", err)
		}
	}
	return l, nil
}

func (i Item) check(namespace string) error {
	if (i.Kind != v1alpha1.BlockVolume && i.Kind != v1alpha1.FileVolume) || i.Claim.Namespace != namespace {
		return fmt.Errorf("%q is no volume of the namespace", i.Name)
	}
	for _, cut := range i.Cuts {
		if cut.Snapshot != "" && handle.Name(cut.Snapshot, true) != cut.Snapshot {
			return fmt.Errorf("%q is not the name of a snapshot", cut.Snapshot)
		}
	}
	_, err := handle.Parse(i.Handle("any").String())
	return err
}
