package cephfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

// Volumes are the subvolumes of one Filesystem.
type Volumes struct {
	ceph *client.Client
	fs   *v1alpha1.Filesystem
	// snapshots has a turn for each snapshot's entry, which its views change too.
	snapshots *turns.ByName
}

var _ interface {
	driver.Volumes
	driver.Snapshots
	driver.SnapshotViewer
	driver.SpaceMeter
	driver.Trash
} = (*Volumes)(nil)

// VolumesOf asks Ceph nothing until a method is called. All callers for one cluster must give the same turns.
func VolumesOf(ceph *client.Client, fs *v1alpha1.Filesystem, snapshots *turns.ByName) *Volumes {
	return &Volumes{ceph, fs, snapshots}
}

func (v *Volumes) describeEntry(ctx context.Context, name string, entry *indexEntry) (driver.Volume, error) {
	if entry.Viewed != "" {
		return entry.describeView(), nil
	}
	return v.describe(ctx, entry.subvolumeOf(name))
}

// subvolumeOf returns the name of a volume's subvolume.
func (v *Volumes) subvolumeOf(ctx context.Context, name string) (string, error) {
	entry, err := v.entry(ctx, name)
	if err != nil {
		return "", err
	} else if entry != nil && entry.Viewed != "" {
		return "", kit.Stalled("ReadOnly", "The volume %s only shows a snapshot, and cannot have snapshots of its own", name)
	} else if entry != nil {
		return entry.subvolumeOf(name), nil
	}
	trashed, err := v.isTrashed(ctx, name)
	if trashed {
		err = fmt.Errorf("volume %s is in the trash: %w", name, driver.ErrNotFound)
	}
	return name, err
}

func (v *Volumes) isTrashed(ctx context.Context, subvolume string) (bool, error) {
	values, err := v.readIndex(ctx, trashPrefix+subvolume)
	return values[trashPrefix+subvolume] != nil, err
}

// Get implements driver.Volumes. No volume is smaller than zero, so it writes nothing.
func (v *Volumes) Get(ctx context.Context, name string) (driver.Volume, error) {
	return v.Expand(ctx, name, 0)
}

func (v *Volumes) Expand(ctx context.Context, name string, size int64) (driver.Volume, error) {
	if entry, err := v.entry(ctx, name); err != nil {
		return driver.Volume{}, err
	} else if entry != nil && entry.Viewed != "" {
		// Nothing is written to a view, so any size is true of it.
		entry.Size = max(entry.Size, size)
		return entry.describeView(), nil
	}
	subvolume, err := v.subvolumeOf(ctx, name)
	if err != nil {
		return driver.Volume{}, err
	}
	return v.grow(ctx, subvolume, size)
}

func (v *Volumes) Create(ctx context.Context, request driver.VolumeRequest) (driver.Volume, error) {
	source := cmp.Or(request.Source, &driver.Source{}).Name
	entry, err := v.entry(ctx, request.Name)
	if err == nil && entry == nil {
		entry, err = v.newEntry(ctx, request, source)
	}
	if err != nil {
		return driver.Volume{}, err
	}
	subvolume := entry.subvolumeOf(request.Name)
	switch {
	case entry.Source != source:
		err = driver.ErrDiffers
	case entry.Finished:
		return v.describeEntry(ctx, request.Name, entry)
	case request.Source != nil:
		if request.ReadOnly {
			if view, err := v.createView(ctx, request, entry); !errors.Is(err, errNoView) {
				return view, err
			}
		}
		err = v.copyOf(ctx, *request.Source, request.Name, entry)
	default:
		// The entry comes first, so that the subvolume is marked as Keelson's from its start.
		if err = v.setEntry(ctx, request.Name, entry); err == nil {
			err = v.createEmpty(ctx, subvolume, request.Size)
		}
	}
	if err != nil {
		return driver.Volume{}, err
	}
	volume, err := v.grow(ctx, subvolume, request.Size)
	if err != nil {
		return volume, err
	}
	entry.Finished = true
	return volume, v.setEntry(ctx, request.Name, entry)
}

// newEntry gives the volume a subvolume of another name if a deleted volume still has its own.
func (v *Volumes) newEntry(ctx context.Context, request driver.VolumeRequest, source string) (*indexEntry, error) {
	entry := &indexEntry{Source: source, Claim: request.Claim, Created: time.Now().UTC()}
	taken, err := v.isTrashed(ctx, request.Name)
	if taken {
		entry.Subvolume = request.Name + "." + strings.ToLower(rand.Text()[:8])
	}
	return entry, err
}

// List implements driver.Volumes. It also names subvolumes that Keelson did not make, those of guests, and erased ones
// that still have snapshots.
func (v *Volumes) List(ctx context.Context) ([]string, error) {
	index, indexErr := v.readIndex(ctx, "")
	f, fsErr := locate(ctx, v.ceph.Reader, v.fs)
	if err := cmp.Or(indexErr, fsErr); err != nil {
		return nil, err
	}
	if f.entry == nil {
		// Without servers, only the index knows what a filesystem that was kept holds.
		return slices.Sorted(maps.Keys(liveEntries(index))), nil
	}
	var subvolumes, guests []string
	if err := v.call(ctx, func(m manager) (err error) {
		if !v.ceph.IsGuest() {
			guests, err = guestsSubvolumes(m)
		}
		names, listErr := m.ListSubVolumes(m.name, m.group)
		for _, name := range names {
			subvolumes = append(subvolumes, strings.TrimPrefix(name, m.prefix))
		}
		return cmp.Or(err, listErr)
	}); client.IgnoreMissing(err) != nil {
		return nil, err
	}
	return append(listed(index, subvolumes), guests...), nil
}

// listed names the subvolumes that are not in the trash, and the snapshots whose subvolumes exist.
func listed(index map[string][]byte, subvolumes []string) (names []string) {
	exists := map[string]bool{}
	for _, subvolume := range subvolumes {
		if exists[subvolume] = true; index[trashPrefix+subvolume] == nil {
			names = append(names, subvolume)
		}
	}
	for key, entry := range liveEntries(index) {
		if entry.Viewed != "" || (isSnapshotEntry(key) && exists[entry.subvolumeOf(entry.Source)]) {
			names = append(names, key)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// liveEntries leaves out the trash and what was never finished. A damaged entry stays, since it may stand for data.
func liveEntries(index map[string][]byte) map[string]indexEntry {
	live := map[string]indexEntry{}
	for key, text := range index {
		var entry indexEntry
		if damaged := json.Unmarshal(text, &entry) != nil; !strings.HasPrefix(key, trashPrefix) && (damaged || entry.Finished) {
			live[key] = entry
		}
	}
	return live
}

// UsedBytes implements driver.SpaceMeter. CephFS adds up the sizes of the files, with their holes.
func (v *Volumes) UsedBytes(ctx context.Context) (map[string]int64, error) {
	index, err := v.readIndex(ctx, "")
	used := map[string]int64{}
	for name, entry := range liveEntries(index) {
		if entry.Viewed != "" {
			used[name] = 0
		} else if !isSnapshotEntry(name) && err == nil {
			err = client.IgnoreMissing(v.call(ctx, func(m manager) error {
				info, err := m.SubVolumeInfo(m.name, m.groupOf(entry.subvolumeOf(name)), m.nameOf(entry.subvolumeOf(name)))
				if err == nil {
					used[name] = int64(info.BytesUsed)
				}
				return err
			}))
		}
	}
	return used, err
}
