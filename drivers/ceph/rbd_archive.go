package ceph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/drivers/ceph/internal/delta"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/internal/rbdclass"
)

// Every snapshot keeps an RBD snapshot on its volume, and the kernel can use only 510 of those. Flattening would
// cost a copy of the volume for each snapshot. So further snapshots are moved to an archive, which costs only the changes:
//
//	volume ── first snapshot's old image ── archive ─┬─ first snapshot
//	                                                 ├─ second snapshot
//	                                                 └─ ...
//
// The archive starts as a clone of the first snapshot. To move a snapshot, what differs between the last one moved and
// this one is written to the archive. The snapshot's old image then goes to the trash, and a new one is cloned from the
// archive. Only a snapshot without clones is moved: a client that has a clone open would not learn of its new ancestors.

// archivesObject, in the pool of the images' headers, holds the records below. Its name carries the version of their JSON.
const (
	archivesObject = "keelson.v1.archives"
	archiveKey     = "volume/"
	moveKey        = "move/"
)

// archive is the record of a volume that has many snapshots. Its key ends in the volume's ID.
type archive struct {
	// Name is that of the image to which snapshots are moved now, if there is one. Earlier ones are in the trash.
	Name  string `json:"name,omitempty"`
	Moved int    `json:"moved,omitempty"`
	// Last is the snapshot whose contents the image holds, and Next the one that it is being changed to.
	Last movedSnapshot `json:"last,omitzero"`
	Next movedSnapshot `json:"next,omitzero"`
	// OverLimit is true if the volume has had more snapshots than the kernel can use, and its clients have not been woken since.
	OverLimit bool `json:"overLimit,omitempty"`
}

// movedSnapshot is a snapshot as it hangs on its volume.
type movedSnapshot struct {
	ImageID string `json:"imageID"`
	// SnapID is that of its RBD snapshot on the volume.
	SnapID uint64 `json:"snapID"`
	Origin origin `json:"origin"`
}

// move is the record of a snapshot whose image is being replaced. Its key ends in the snapshot's name.
type move struct {
	movedSnapshot
	Archive string `json:"archive"`
}

var archiveName = regexp.MustCompile(`^snap-([0-9a-f]+)-[0-9a-f]+\.archive$`)

func isArchive(name string) bool { return archiveName.MatchString(name) }

func volumeOfArchive(name string) (id string, ok bool) {
	if match := archiveName.FindStringSubmatch(name); match != nil {
		return match[1], true
	}
	return "", false
}

// archives holds a pool's records by the IDs of their volumes.
type archives map[string]archive

// need reports whether an image must stay in the trash, because changes are counted from or up to its RBD snapshot.
func (all archives) need(id string) bool {
	for _, a := range all {
		if a.Last.ImageID == id || a.Next.ImageID == id {
			return true
		}
	}
	return false
}

func readArchives(io *rados.IOContext) (archives, error) { return readRecords[archive](io, archiveKey) }

// readRecords returns the records whose keys start with prefix, by the rest of the key.
func readRecords[T any](io *rados.IOContext, prefix string) (map[string]T, error) {
	texts, err := io.GetAllOmapValues(archivesObject, "", prefix, 1000)
	all := map[string]T{}
	for key, text := range texts {
		var record T
		if err := json.Unmarshal(text, &record); err != nil {
			return nil, fmt.Errorf("the key %s of the object %s is damaged: %w", key, archivesObject, err)
		}
		all[strings.TrimPrefix(key, prefix)] = record
	}
	return all, ignoreMissing(err)
}

// writeRecord removes a record that is zero.
func writeRecord[T archive | move](io *rados.IOContext, key string, record *T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	} else if record == nil || string(text) == "{}" {
		return ignoreMissing(io.RmOmapKeys(archivesObject, []string{key}))
	}
	return io.SetOmap(archivesObject, map[string][]byte{key: text})
}

// archiver moves the snapshots of one volume. Only that volume's relief job has one.
type archiver struct {
	*images
	conn     *rados.Conn
	io       *rados.IOContext
	volumeID string
	// volume is open to read, and has the snapshots that there were when the job began.
	volume *rbd.Image
	record archive
}

func (a *archiver) save() error { return writeRecord(a.io, archiveKey+a.volumeID, &a.record) }

// move moves a snapshot, unless it has been deleted.
func (a *archiver) move(snapshot movedSnapshot) error {
	if a.record.Moved >= archiveSnapshots {
		if err := a.retire(); err != nil {
			return err
		}
	}
	// The record keeps the old image from being erased, so it must be written before that can be deleted.
	err := a.memory.names.Do(context.Background(), snapshot.Origin.Name, func() error {
		if id, err := imageID(a.io, snapshot.Origin.Name); id != snapshot.ImageID {
			return err
		}
		if a.record.Next = snapshot; a.record.Name == "" {
			a.record.Name, a.record.Last = fmt.Sprintf("snap-%s-%s.archive", a.volumeID, snapshot.ImageID), snapshot
		}
		return a.save()
	})
	if err != nil {
		return err
	}
	return a.resume()
}

// resume finishes the move that is on record, if any.
func (a *archiver) resume() error {
	next := a.record.Next
	if next.ImageID == "" {
		return nil
	}
	name := next.Origin.Name
	if err := a.catchUp(); errors.Is(err, errSourceGone) {
		if err := a.memory.names.Do(context.Background(), name, func() error { return a.finishMove(a.io, name) }); err != nil {
			return err
		}
		return a.retire()
	} else if err != nil {
		return err
	}
	err := a.memory.names.Do(context.Background(), name, func() error {
		if id, err := imageID(a.io, name); err != nil {
			return err
		} else if id == next.ImageID {
			if err := writeRecord(a.io, moveKey+name, &move{next, a.record.Name}); err != nil {
				return err
			}
			return a.finishMove(a.io, name)
		}
		// The snapshot has been deleted, or this is a repeat.
		if err := a.finishMove(a.io, name); err != nil {
			return err
		}
		return ignoreMissing(removeSnap(a.io, a.record.Name, name))
	})
	if err != nil {
		return err
	}
	a.record.Last, a.record.Next, a.record.Moved = next, movedSnapshot{}, a.record.Moved+1
	defer a.sweepSoon()
	return a.save()
}

// errSourceGone means that an archive cannot be brought further. The snapshots that it holds are sound.
var errSourceGone = errors.New("an image that the archive depends on has been removed")

// catchUp gives the archive an RBD snapshot with the name and the contents of the next snapshot.
func (a *archiver) catchUp() error {
	last, next := a.record.Last, a.record.Next
	if a.record.Moved == 0 {
		if err := a.makeArchive(); err != nil {
			return err
		}
	}
	if err := a.checkSources(); err != nil {
		return err
	}
	prefix, prefixErr := rbdclass.ObjectPrefix(a.io, a.volumeID)
	dataPool, poolErr := a.volume.GetDataPoolID()
	if err := cmp.Or(prefixErr, poolErr); err != nil {
		return err
	}
	return withImage(a.io, a.record.Name, func(image *rbd.Image) error {
		err := withDataPool(a.conn, dataPool, func(data *rados.IOContext) error {
			return delta.Apply(delta.Source{Image: a.volume, Data: data, Prefix: prefix}, last.SnapID, next.SnapID, image)
		})
		// A snapshot that is removed while it is read gives zeros, not an error.
		if err := cmp.Or(a.checkSources(), err); err != nil {
			return err
		}
		return ensureSnap(image, next.Origin.Name)
	})
}

// checkSources notices that an administrator has emptied the trash, or removed the archive.
func (a *archiver) checkSources() error {
	for _, object := range []string{rbdclass.HeaderObject(a.record.Last.ImageID), rbdclass.HeaderObject(a.record.Next.ImageID), "rbd_id." + a.record.Name} {
		if _, err := a.io.Stat(object); link.Errno(err) == syscall.ENOENT {
			return errSourceGone
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a *archiver) makeArchive() error {
	name, first := a.record.Name, a.record.Last
	return a.memory.names.Do(context.Background(), first.Origin.Name, func() error {
		if linked, err := hasParent(a.io, name); err != nil {
			return err
		} else if !linked {
			if id, err := imageID(a.io, first.Origin.Name); id != first.ImageID {
				return cmp.Or(err, errSourceGone)
			}
			if err := a.clone(a.io, first.Origin.Name, frozen, name); err != nil {
				return err
			}
		}
		return withImage(a.io, name, origin{Name: name}.store)
	})
}

// retire puts the archive in the trash, from which it is erased after its last snapshot.
func (a *archiver) retire() error {
	if a.record.Name == "" {
		return nil
	}
	// trash changes its context, and copying must not go on in a full pool.
	err := a.withPool(a.pool, func(_ *rados.Conn, io *rados.IOContext) error {
		if err := trash(io, a.record.Name); err != nil {
			return err
		}
		a.record = archive{OverLimit: a.record.OverLimit}
		return writeRecord(io, archiveKey+a.volumeID, &a.record)
	})
	a.sweepSoon()
	return err
}

// imageID returns nothing if there is no image of that name.
func imageID(io *rados.IOContext, name string) (string, error) {
	id, err := rbdclass.IDOf(io, name)
	return id, ignoreMissing(err)
}

func readMove(io *rados.IOContext, name string) (*move, error) {
	moves, err := readRecords[move](io, moveKey)
	if record, ok := moves[name]; ok {
		return &record, nil
	}
	return nil, err
}

// finishMove replaces a snapshot's image, if a move is on record. The caller has the snapshot's turn.
func (v *images) finishMove(io *rados.IOContext, name string) error {
	record, err := readMove(io, name)
	if record == nil {
		return err
	}
	id, err := imageID(io, name)
	if id == record.ImageID {
		err = rbd.GetImage(io, name).Trash(0)
	}
	if err != nil {
		return err
	}
	if linked, err := hasParent(io, name); err != nil {
		return err
	} else if !linked {
		if err := v.clone(io, record.Archive, name, name); err != nil {
			return err
		}
	}
	if err := withImage(io, name, func(image *rbd.Image) error {
		_, err := freeze(io, image, record.Archive, record.Origin)
		return err
	}); err != nil {
		return err
	}
	return writeRecord[move](io, moveKey+name, nil)
}

// cancelMove is for a snapshot that has been deleted. The caller has the snapshot's turn.
func cancelMove(io *rados.IOContext, name string) error {
	if record, err := readMove(io, name); record == nil {
		return err
	}
	return writeRecord[move](io, moveKey+name, nil)
}
