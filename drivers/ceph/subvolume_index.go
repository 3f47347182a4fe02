package ceph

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
)

// indexObject lies in a filesystem's metadata pool, in a namespace that its servers never look at. Its
// name carries the version of its entries, of which it has one for each subvolume and snapshot.
const (
	indexNamespace = "keelson"
	indexObject    = "keelson.v1.index"
)

type indexEntry struct {
	// Subvolume holds the volume or the snapshot. It is set only if that is not named as the volume is, because a
	// deleted volume had the name.
	Subvolume string `json:"subvolume,omitempty"`
	// Source is the volume of a snapshot, or what a volume was copied from.
	Source   string       `json:"source,omitempty"`
	Claim    driver.Claim `json:"claim,omitzero"`
	Size     int64        `json:"size,omitempty"`
	Created  time.Time    `json:"created,omitzero"`
	Finished bool         `json:"finished,omitempty"`
}

// subvolumeOf takes the name of the entry's volume.
func (e *indexEntry) subvolumeOf(volume string) string { return cmp.Or(e.Subvolume, volume) }

func (v *subvolumes) withIndex(work func(*rados.IOContext) error) error {
	if _, err := v.aim(v.cluster); err != nil {
		return err
	}
	return v.withPool(v.pools.meta.name, func(_ *rados.Conn, io *rados.IOContext) error {
		io.SetNamespace(indexNamespace)
		if err := io.SetPoolFullTry(); err != nil {
			return err
		}
		return work(io)
	})
}

// entry returns nil if there is none.
func (v *subvolumes) entry(name string) (entry *indexEntry, err error) {
	err = v.withIndex(func(io *rados.IOContext) error {
		// The name itself sorts before any that it is a prefix of.
		values, err := io.GetOmapValues(indexObject, "", name, 1)
		if text, ok := values[name]; ok {
			entry = &indexEntry{}
			return json.Unmarshal(text, entry)
		}
		return ignoreMissing(err)
	})
	return entry, err
}

// setEntry removes the entry if given nil.
func (v *subvolumes) setEntry(name string, entry *indexEntry) error {
	if entry != nil {
		return writeIndex(v, name, entry)
	}
	return v.withIndex(func(io *rados.IOContext) error { return ignoreMissing(io.RmOmapKeys(indexObject, []string{name})) })
}

// writeIndex sets one key and removes others, all in one step.
func writeIndex[Entry indexEntry | trashEntry](v *subvolumes, key string, entry *Entry, remove ...string) error {
	text, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return v.withIndex(func(io *rados.IOContext) error {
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
func (v *subvolumes) readIndex(prefix string) (values map[string][]byte, err error) {
	err = v.withIndex(func(io *rados.IOContext) error {
		values, err = io.GetAllOmapValues(indexObject, "", prefix, 1000)
		return ignoreMissing(err)
	})
	return values, err
}

func isSnapshotEntry(key string) bool {
	return strings.HasPrefix(key, "snap-") || strings.HasSuffix(key, sourceSuffix)
}

// Claimed implements driver.Volumes.
func (v *subvolumes) Claimed(_ context.Context, skip func(string) bool) ([]driver.Claimed, error) {
	index, err := v.readIndex("")
	if err != nil {
		return nil, err
	}
	var volumes []driver.Claimed
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if strings.HasPrefix(name, trashPrefix) || isSnapshotEntry(name) || skip(name) {
			continue
		}
		// The volume may have been deleted since the index was read.
		entry, err := v.entry(name)
		if err != nil {
			return nil, err
		} else if entry == nil || !entry.Finished {
			continue
		}
		if volume, err := v.describe(entry.subvolumeOf(name)); err == nil {
			volumes = append(volumes, driver.Claimed{Volume: volume, Name: name, Claim: entry.Claim, Created: entry.Created})
		} else if ignoreMissing(err) != nil {
			return nil, err
		}
	}
	return volumes, nil
}

// Rebind implements driver.Volumes.
func (v *subvolumes) Rebind(_ context.Context, name string, claim v1alpha1.ClaimName) error {
	entry, err := v.entry(name)
	if entry == nil || !entry.Claim.Rename(claim) {
		return err
	}
	return v.setEntry(name, entry)
}
