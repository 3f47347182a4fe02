package ceph

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
)

// indexObject lies in a filesystem's metadata pool, in a namespace that its servers never look at. Its
// name carries the version of its entries, of which it has one for each subvolume and snapshot.
const (
	indexNamespace = "keelson"
	indexObject    = "keelson.v1.index"
)

type indexEntry struct {
	// Source is the subvolume of a snapshot, or what a subvolume was copied from.
	Source   string       `json:"source,omitempty"`
	Claim    driver.Claim `json:"claim,omitzero"`
	Size     int64        `json:"size,omitempty"`
	Created  time.Time    `json:"created,omitzero"`
	Finished bool         `json:"finished,omitempty"`
}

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
	return v.withIndex(func(io *rados.IOContext) error {
		if entry == nil {
			return ignoreMissing(io.RmOmapKeys(indexObject, []string{name}))
		}
		text, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		return io.SetOmap(indexObject, map[string][]byte{name: text})
	})
}

func (v *subvolumes) indexed() (names []string, err error) {
	err = v.withIndex(func(io *rados.IOContext) error {
		values, err := io.GetAllOmapValues(indexObject, "", "", 1000)
		names = slices.Sorted(maps.Keys(values))
		return ignoreMissing(err)
	})
	return names, err
}
