package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/erasure"
	"keelson.dev/keelson/drivers/ceph/internal/lineage"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/internal/rbdclass"
	"keelson.dev/keelson/kit"
)

// Erase implements driver.BlockVolumes.
func (v *images) Erase(_ context.Context, volume driver.Deleted) error {
	if _, err := v.aim(v.cluster); err != nil {
		return err
	}
	return v.erase(&v.jobs.eraseVolumes, volume.ID)
}

// erase starts to erase an image in the trash, and returns the error of the last attempt.
func (v *images) erase(lane *eraser, id string) error {
	asked := time.Now()
	return lane.start(v.pool+"/"+id, func() error {
		return ignoreMissing(v.withPool(v.pool, func(conn *rados.Conn, io *rados.IOContext) error {
			var target *erasable
			err := lane.opening.do(context.Background(), func() error {
				return v.memory.names.Do(context.Background(), id, func() (err error) {
					target, err = beginErasure(io, id, asked)
					return err
				})
			})
			if target == nil {
				v.memory.trash.remove(id)
				return err
			}
			if err := v.finishErasure(conn, io, lane, target); err != nil {
				return err
			}
			// The parent may have lost its last clone.
			v.sweepSoon()
			if volume, ok := volumeOfArchive(target.parent); ok {
				v.relieveSoon(volume)
			}
			return nil
		}))
	})
}

// erasable is an image that can no longer be restored.
type erasable struct {
	id, parent string
	dataPool   int64
	// objects is the number of objects that it could have, or zero if it has none.
	objects uint64
}

// beginErasure checks an image afresh and makes its deletion final. It returns nil for one that is not to be erased now.
func beginErasure(io *rados.IOContext, id string, asked time.Time) (*erasable, error) {
	entry, err := rbdclass.GetTrashed(io, id)
	// A volume may have been restored and deleted again while its erasure waited. The entry has its time from this operator.
	if err := cmp.Or(err, io.SetPoolFullTry()); err != nil || time.Now().Before(entry.KeptUntil) || (entry.Deleted.After(asked) && !entry.Erasing) {
		return nil, err
	}
	if archives, err := readArchives(io); err != nil || archives.need(id) {
		return nil, err
	}
	var target *erasable
	var snapshots []string
	err = withImageID(io, id, rbd.OpenImageByIdReadOnly, func(image *rbd.Image) (err error) {
		target, snapshots, err = inspectErasable(io, image, entry)
		return err
	})
	if link.Errno(err) == syscall.ENOENT && entry.Erasing && generatedName.MatchString(entry.Name) {
		// An earlier erasure was cut short after the data had gone.
		return nil, rbd.TrashRemove(io, id, true)
	} else if target == nil || err != nil {
		return nil, err
	}
	if err = rbdclass.BeginErasure(io, id); err == nil && len(snapshots) > 0 {
		err = withImageID(io, id, rbd.OpenImageById, func(image *rbd.Image) (err error) {
			for _, name := range snapshots {
				err = errors.Join(err, ignoreMissing(image.GetSnapshot(name).Remove()))
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return target, nil
}

// inspectErasable also returns the names of the RBD snapshots that Keelson has made of the image.
func inspectErasable(io *rados.IOContext, image *rbd.Image, entry rbdclass.TrashEntry) (*erasable, []string, error) {
	from, err := markOf(image, entry.Name)
	if from == nil {
		return nil, nil, err
	}
	info, infoErr := image.Stat()
	dataPool, poolErr := image.GetDataPoolID()
	parent, parentErr := lineage.Parent(image)
	watchers, watchersErr := image.ListWatchers()
	if err := cmp.Or(infoErr, poolErr, parentErr, watchersErr); err != nil {
		return nil, nil, err
	}
	target := &erasable{id: entry.ID, dataPool: dataPool, objects: info.Num_objs}
	if parent != nil {
		target.parent = parent.Image.ImageName
	}
	if parent != nil && isSnapshotImage(entry.Name) && !isArchive(entry.Name) && !from.Flattened {
		// One at the end of a long chain may have been partly flattened before origins said so.
		if chain, err := lineage.Ancestors(io, image); err == nil && len(chain) < flattenFrom {
			target.objects = 0
		}
	}
	if clone, err := anyClone(io, image); clone != nil || err != nil {
		return nil, nil, err
	}
	snapshots, err := ownSnapshots(image, entry)
	if err == nil && len(watchers) > 0 {
		err = kit.Waiting("InUse", "The deleted image %s is erased once the client at %s has closed it", entry.Name, watchers[0].Addr)
	}
	return target, snapshots, err
}

// ownSnapshots fails if an administrator has made a snapshot of the image.
func ownSnapshots(image *rbd.Image, entry rbdclass.TrashEntry) (names []string, err error) {
	snapshots, err := image.GetSnapshotNames()
	for _, snapshot := range snapshots {
		ours := (snapshot.Name == frozen && isSnapshotImage(entry.Name)) || (isSnapshotImage(snapshot.Name) && generatedName.MatchString(snapshot.Name))
		switch kind, err := image.GetSnapNamespaceType(snapshot.Id); {
		case err != nil:
			return nil, err
		case kind == rbd.SnapNamespaceTypeTrash:
			// It has been deleted already, and librbd removes it with the image.
		case kind == rbd.SnapNamespaceTypeUser && ours:
			names = append(names, snapshot.Name)
		default:
			return nil, kit.Stalled("ForeignSnapshot", "The deleted image %s is not erased, because it has the RBD snapshot %q, which Keelson did not make. To remove that, run rbd snap rm with --image-id %s",
				entry.Name, snapshot.Name, entry.ID)
		}
	}
	return names, err
}

func (v *images) finishErasure(conn *rados.Conn, io *rados.IOContext, lane *eraser, target *erasable) error {
	defer v.memory.erased.remove(target.id)
	err := withDataPool(conn, target.dataPool, func(data *rados.IOContext) error {
		if err := data.SetPoolFullTry(); err != nil {
			return err
		}
		return erasure.Image{
			ID: target.id, Headers: io, Data: data, Objects: target.objects, Requests: v.jobs.deletions,
			Progress: func(percent int) { v.memory.erased.set(target.id, percent) },
		}.Empty()
	})
	if err != nil {
		return err
	}
	return lane.opening.do(context.Background(), func() error { return rbd.TrashRemove(io, target.id, true) })
}

func withDataPool(conn *rados.Conn, id int64, work func(*rados.IOContext) error) error {
	name, err := conn.GetPoolByID(id)
	if err != nil {
		return fmt.Errorf("the data pool %d: %w", id, err)
	}
	data, err := conn.OpenIOContext(name)
	if err != nil {
		return err
	}
	defer data.Destroy()
	return work(data)
}
