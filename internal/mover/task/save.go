package task

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/bucketfs"
	"keelson.dev/keelson/internal/mover/device"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/mover/restic"
	"keelson.dev/keelson/internal/mover/segments"
)

func (w work) save(ctx context.Context, save *order.Save) (err error) {
	if err := w.repository.Ensure(ctx); err != nil {
		return err
	}
	saving := restic.Saving{Tags: save.Tags, Live: save.Live}
	if has, err := w.repository.Has(ctx, save.Parent); err != nil {
		return err
	} else if has {
		saving.Parent = save.Parent
	}
	switch save.Form {
	case v1alpha1.FormImage:
		return w.saveImage(ctx, save.Image, saving)
	case v1alpha1.FormObjects:
		bucket, err := save.Bucket.Open()
		if err := cmp.Or(err, os.MkdirAll(w.path(objectsDir), 0o700)); err != nil {
			return err
		}
		w.result.BytesRead, err = bucketfs.Show(ctx, bucket, w.path(objectsDir), w.saver(ctx, objectsDir, saving))
		return err
	}
	w.result.ResticID, w.result.BytesRead, err = w.repository.Save(ctx, w.path(string(mover.Source)), saving)
	return err
}

func (w work) saver(ctx context.Context, dir string, saving restic.Saving) func() error {
	return func() (err error) {
		w.result.ResticID, _, err = w.repository.Save(ctx, w.path(dir), saving)
		return err
	}
}

func (w work) saveImage(ctx context.Context, image *order.Image, saving restic.Saving) (err error) {
	volume, err := device.Open(w.path(string(mover.Source)), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, volume.Close()) }()
	times, err := w.changedSegments(ctx, image, saving.Parent)
	if err == nil && times == nil {
		saving.Parent, times = "", segments.Times{}
		err = w.listData(ctx, image, volume.Size, times.Marker(time.Now()))
	}
	if err := cmp.Or(err, os.MkdirAll(w.path(imageDir), 0o700)); err != nil {
		return err
	}
	w.result.BytesRead, err = segments.Show(volume, times, w.path(imageDir), w.saver(ctx, imageDir, saving))
	return err
}

// listerOf returns nil if the snapshot's driver cannot list its data.
func (w work) listerOf(image *order.Image) driver.ChangeLister {
	for _, d := range w.Drivers {
		if lister, ok := d.(driver.ChangeLister); ok && d.Name() == image.Driver {
			return lister
		}
	}
	return nil
}

func (w work) listData(ctx context.Context, image *order.Image, size int64, found func(offset, length int64)) error {
	if lister := w.listerOf(image); lister != nil {
		w.report.say("asking which parts of the volume hold data")
		return lister.ListData(ctx, image.Snapshot, found)
	}
	found(0, size)
	return nil
}

// changedSegments returns the parent's segments, with a new time for those that have changed since. It returns nil if that
// cannot be told.
func (w work) changedSegments(ctx context.Context, image *order.Image, parent string) (segments.Times, error) {
	lister := w.listerOf(image)
	if lister == nil || parent == "" || image.Base == "" {
		return nil, nil
	}
	times, foreign := segments.Times{}, false
	err := w.repository.EachFile(ctx, parent, func(file restic.File) {
		segment, err := segments.Number(file.Name)
		times[segment], foreign = file.Modified.Unix(), foreign || err != nil
	})
	if restic.IsFailure(err) || foreign {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	w.report.say("asking which parts of the volume have changed")
	if err = lister.ListChanges(ctx, image.Snapshot, image.Base, times.Marker(time.Now())); errors.Is(err, driver.ErrNotFound) {
		return nil, nil
	}
	return times, err
}
