package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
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
	defer func() {
		// restic also makes a snapshot when it could not read everything. That must not pass for the whole item.
		if err != nil && w.result.ResticID != "" {
			err = errors.Join(err, w.repository.Drop(ctx, w.result.ResticID))
		}
	}()
	saving := restic.Saving{Tags: save.Tags, Live: save.Live}
	if has, err := w.repository.Has(ctx, save.Parent); err != nil {
		return err
	} else if has {
		saving.Parent = save.Parent
	}
	switch save.Form {
	case v1alpha1.FormImage:
		return w.withSource(ctx, save.Image, func(source driver.OpenSnapshot) error { return w.saveImage(ctx, source, save.Image.Base, saving) })
	case v1alpha1.FormObjects:
		return w.saveObjects(ctx, save.Bucket, saving)
	}
	w.result.ResticID, w.result.BytesRead, err = w.repository.Save(ctx, w.path(string(mover.Source)), saving)
	return err
}

func (w work) saveObjects(ctx context.Context, at *remote.Location, saving restic.Saving) error {
	bucket, err := bucketfs.Open(at, nil)
	if err := cmp.Or(err, os.MkdirAll(w.path(objectsDir), 0o700)); err != nil {
		return err
	}
	read, withheld, err := bucketfs.Show(ctx, bucket, w.path(objectsDir), w.saver(ctx, objectsDir, saving))
	if w.result.BytesRead = read; len(withheld) > 0 {
		w.result.Skipped = fmt.Sprintf("only those %d of its objects that have moved to a tier or need a client's own encryption key, such as %.100q", len(withheld), slices.Min(withheld))
	}
	return err
}

func (w work) saver(ctx context.Context, dir string, saving restic.Saving) func() error {
	return func() (err error) {
		w.result.ResticID, _, err = w.repository.Save(ctx, w.path(dir), saving)
		return err
	}
}

// withSource opens the snapshot through its driver, or else as the job's source volume.
func (w work) withSource(ctx context.Context, image *order.Image, use func(driver.OpenSnapshot) error) error {
	if image.Driver == "" {
		volume, err := device.Open(w.path(string(mover.Source)), os.O_RDONLY)
		if err != nil {
			return err
		}
		return errors.Join(use(wholeDevice{io.NewSectionReader(volume.File, 0, volume.Size)}), volume.Close())
	}
	for _, d := range w.Drivers {
		if opener, ok := d.(driver.SnapshotOpener); ok && d.Name() == image.Driver {
			return opener.WithSnapshot(ctx, image.Snapshot, use)
		}
	}
	return fmt.Errorf("this keelsond does not give the driver %s to agent.ProbeCommands", image.Driver)
}

// wholeDevice is a snapshot of which nothing is known but its bytes.
type wholeDevice struct{ *io.SectionReader }

func (d wholeDevice) ListData(_ context.Context, found func(offset, length int64)) error {
	found(0, d.Size())
	return nil
}

func (wholeDevice) ListChanges(context.Context, string, func(offset, length int64)) error {
	return driver.ErrNotFound
}

func (w work) saveImage(ctx context.Context, source driver.OpenSnapshot, base string, saving restic.Saving) error {
	times, err := w.changedSegments(ctx, source, base, saving.Parent)
	if err == nil && times == nil {
		w.report.say("asking which parts of the volume hold data")
		saving.Parent, times = "", segments.Times{}
		err = source.ListData(ctx, times.Marker(time.Now()))
	}
	if err := cmp.Or(err, os.MkdirAll(w.path(imageDir), 0o700)); err != nil {
		return err
	}
	w.result.BytesRead, err = segments.Show(device.Reader{ReaderAt: source, Size: source.Size()}, times, w.path(imageDir), w.saver(ctx, imageDir, saving))
	return err
}

// changedSegments returns the parent's segments, with a new time for those that have changed since. It returns nil if that
// cannot be told.
func (w work) changedSegments(ctx context.Context, source driver.OpenSnapshot, base, parent string) (segments.Times, error) {
	if parent == "" || base == "" {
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
	if err = source.ListChanges(ctx, base, times.Marker(time.Now())); errors.Is(err, driver.ErrNotFound) {
		return nil, nil
	}
	return times, err
}
