package cephfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// indexObject lies in a filesystem's metadata pool, in a namespace that its servers never look at. Its
// name carries the version of its entries, of which it has one for each subvolume and snapshot.
const indexObject = model.IndexObject

// indexEntry is stored under the name of its volume or snapshot. It is written before that is made.
type indexEntry struct {
	// Subvolume holds the volume or the snapshot. It is set only if that is not named as the volume is, because a
	// deleted volume had the name or because it lies in another group.
	Subvolume string `json:"subvolume,omitempty"`
	// Named is what Ceph calls a snapshot that Keelson did not take.
	Named string `json:"named,omitempty"`
	// Source is the volume of a snapshot, or what a volume was copied from.
	Source  string       `json:"source,omitempty"`
	Claim   driver.Claim `json:"claim,omitzero"`
	Size    int64        `json:"size,omitempty"`
	Created time.Time    `json:"created,omitzero"`
	// Finished is true once the volume or snapshot may have been handed out.
	Finished bool `json:"finished,omitempty"`

	// Path is the folder that has the files of a snapshot or a view. Viewed is the snapshot that a view shows.
	Path   string `json:"path,omitempty"`
	Viewed string `json:"viewed,omitempty"`
	// Views are those of a snapshot. Deleted is true if only they keep it.
	Views   []string `json:"views,omitempty"`
	Deleted bool     `json:"deleted,omitempty"`
}

// subvolumeOf takes the name of the entry's volume.
func (e *indexEntry) subvolumeOf(volume string) string { return cmp.Or(e.Subvolume, volume) }

func (v *Volumes) withIndex(ctx context.Context, work func(*rados.IOContext) error) error {
	f, err := locate(ctx, v.ceph.Reader, v.fs)
	if err != nil {
		return err
	}
	return v.ceph.InPool(ctx, f.pools.Meta, func(_ *rados.Conn, io *rados.IOContext) error {
		io.SetNamespace(cmp.Or(v.ceph.Scope(), model.Namespace))
		if err := io.SetPoolFullTry(); err != nil {
			return err
		}
		return work(io)
	})
}

// entry returns nil if there is none.
func (v *Volumes) entry(ctx context.Context, name string) (entry *indexEntry, _ error) {
	values, err := v.readIndex(ctx, name)
	if text, ok := values[name]; ok {
		err = json.Unmarshal(text, &entry)
	}
	return entry, err
}

// setEntry removes the entry if given nil.
func (v *Volumes) setEntry(ctx context.Context, name string, entry *indexEntry) error {
	if entry != nil {
		return writeIndex(ctx, v, name, entry)
	}
	return v.withIndex(ctx, func(io *rados.IOContext) error {
		return client.IgnoreMissing(io.RmOmapKeys(indexObject, []string{name}))
	})
}

// writeIndex sets one key and removes others, all in one step.
func writeIndex[E indexEntry | trashEntry](ctx context.Context, v *Volumes, key string, entry *E, remove ...string) error {
	text, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return v.withIndex(ctx, func(io *rados.IOContext) error {
		op := rados.CreateWriteOp()
		defer op.Release()
		op.SetOmap(map[string][]byte{key: text})
		if len(remove) > 0 {
			op.RmOmapKeys(remove)
		}
		err := op.Operate(io, indexObject, rados.OperationFullTry)
		// The wrapper hides the error's number.
		if failed := (rados.OperationError{}); errors.As(err, &failed) && failed.OpError != nil {
			return failed.OpError
		}
		return err
	})
}

// readIndex returns the entries whose keys start with prefix.
func (v *Volumes) readIndex(ctx context.Context, prefix string) (values map[string][]byte, err error) {
	err = v.withIndex(ctx, func(io *rados.IOContext) error {
		values, err = io.GetAllOmapValues(indexObject, "", prefix, 1000)
		return client.IgnoreMissing(err)
	})
	return values, err
}

func isSnapshotEntry(key string) bool {
	return strings.HasPrefix(key, "snap-") || strings.HasSuffix(key, sourceSuffix)
}

func (v *Volumes) Claimed(ctx context.Context, skip func(string) bool) ([]driver.Claimed, error) {
	index, err := v.readIndex(ctx, "")
	if err != nil {
		return nil, err
	}
	var volumes []driver.Claimed
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if strings.HasPrefix(name, trashPrefix) || isSnapshotEntry(name) || skip(name) {
			continue
		}
		// The volume may have been deleted since the index was read.
		entry, err := v.entry(ctx, name)
		if err != nil {
			return nil, err
		} else if entry == nil || !entry.Finished {
			continue
		}
		if volume, err := v.describeEntry(ctx, name, entry); err == nil {
			volumes = append(volumes, driver.Claimed{Volume: volume, Name: name, Claim: entry.Claim, Created: entry.Created})
		} else if client.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return volumes, nil
}

func (v *Volumes) Rebind(ctx context.Context, name string, claim v1alpha1.ClaimName) error {
	entry, err := v.entry(ctx, name)
	if entry == nil || !entry.Claim.Rename(claim) {
		return err
	}
	return v.setEntry(ctx, name, entry)
}
