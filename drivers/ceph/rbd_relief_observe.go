package ceph

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/internal/rbdclass"
)

// volumeName returns nothing for an image that Keelson has neither made nor taken a snapshot of.
func (a *archiver) volumeName(snapshots []rbdSnapshot) (string, error) {
	var from origin
	if text, err := a.volume.GetMetadata(originKey); ignoreMissing(err) != nil {
		return "", err
	} else if err == nil && json.Unmarshal([]byte(text), &from) == nil {
		// A clone that an administrator has made has its parent's origin.
		entry, trashErr := rbdclass.GetTrashed(a.io, a.volumeID)
		id, idErr := imageID(a.io, from.Name)
		if err := cmp.Or(ignoreMissing(trashErr), idErr); err != nil || entry.Name == from.Name || id == a.volumeID {
			return from.Name, err
		}
	}
	if a.record.Name != "" || slices.ContainsFunc(snapshots, func(s rbdSnapshot) bool { return generatedName.MatchString(s.name) }) {
		return "with the image ID " + a.volumeID, nil
	}
	return "", nil
}

// rbdSnapshot has the name of the image that Keelson has cloned from it, and keeps that name when it is deleted.
type rbdSnapshot struct {
	id      uint64
	name    string
	deleted bool
}

func rbdSnapshotsOf(image *rbd.Image) ([]rbdSnapshot, error) {
	list, err := image.GetSnapshotNames()
	snapshots := make([]rbdSnapshot, len(list))
	for i, listed := range list {
		kind, err := image.GetSnapNamespaceType(listed.Id)
		snapshots[i] = rbdSnapshot{id: listed.Id, name: listed.Name, deleted: kind == rbd.SnapNamespaceTypeTrash}
		if err == nil && snapshots[i].deleted {
			snapshots[i].name, err = image.GetSnapTrashNamespace(listed.Id)
		}
		if err != nil {
			return nil, err
		}
	}
	return snapshots, err
}

// clonesSeenFor is how long a snapshot is taken to keep its clones. It is looked at again before it is flattened.
const clonesSeenFor = 10 * time.Minute

// plan also describes, by position, the snapshots that are to be moved.
func (a *archiver) plan(snapshots []rbdSnapshot) (map[int]movedSnapshot, reliefPlan, error) {
	a.memory.cloned.removeIf(func(_ string, at time.Time) bool { return time.Since(at) > clonesSeenFor })
	found := map[int]movedSnapshot{}
	plan, err := planRelief(len(snapshots), func(i int) bool { return strings.HasSuffix(snapshots[i].name, sourceSuffix) }, func(i int) (use snapshotUse, err error) {
		snapshot := snapshots[i]
		switch _, hadClones := a.memory.cloned.get(snapshot.name); {
		case !isSnapshotImage(snapshot.name) || snapshot.id == a.record.Last.SnapID:
			return fixed, nil
		case hadClones:
			return cloned, nil
		case snapshot.deleted:
			found[i], use, err = a.inspect(snapshot.id, snapshot.name)
		default:
			use = fixed
		}
		if use == cloned {
			a.memory.cloned.set(snapshot.name, time.Now())
		} else if use == fixed && i >= len(snapshots)-cap(a.jobs.copying) && generatedName.MatchString(snapshot.name) {
			// It is still being made, and will be moved.
			use = leaving
		}
		return use, err
	})
	return found, plan, err
}

// inspect looks at the RBD snapshot from which the image of this name was cloned.
func (a *archiver) inspect(snapID uint64, name string) (snapshot movedSnapshot, use snapshotUse, err error) {
	children, err := rbdclass.Clones(a.io, a.volumeID, snapID)
	if len(children) == 0 {
		return snapshot, leaving, ignoreMissing(err)
	} else if len(children) > 1 || children[0].Elsewhere {
		return snapshot, fixed, nil
	}
	use = fixed
	err = withImageID(a.io, children[0].ID, rbd.OpenImageByIdReadOnly, func(image *rbd.Image) error {
		from, err := originOf(image, name)
		if from == nil {
			return err
		}
		taken, takenErr := from.takenOf(image)
		clone, cloneErr := anyClone(a.io, image)
		liveID, idErr := imageID(a.io, name)
		snapshot = movedSnapshot{ImageID: children[0].ID, SnapID: snapID, Origin: origin{Name: name, Source: from.Source, Taken: taken}}
		switch {
		case clone != nil:
			use = cloned
		case liveID == snapshot.ImageID:
			use = movable
		default:
			use = leaving
		}
		return cmp.Or(takenErr, cloneErr, idErr)
	})
	if link.Errno(err) == syscall.ENOENT {
		return snapshot, leaving, nil
	}
	return snapshot, use, err
}
