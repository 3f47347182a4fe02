package task

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/bucketfs"
	"keelson.dev/keelson/internal/mover/device"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/mover/segments"
	"keelson.dev/keelson/kit"
)

func (w work) restore(ctx context.Context, restore *order.Restore) (err error) {
	if has, err := w.repository.Has(ctx, restore.ResticID); err != nil {
		return err
	} else if !has {
		return kit.Stalled("NotInTarget", "The target no longer has the restic snapshot %.8s", restore.ResticID)
	}
	switch target, _ := os.Stat(w.path(string(mover.Target))); {
	case restore.Form == v1alpha1.FormObjects:
		err = w.restoreObjects(ctx, restore)
	case restore.Form == v1alpha1.FormFiles:
		err = w.restoreFiles(ctx, restore)
	case target != nil && target.IsDir():
		err = w.restoreImageAsFiles(ctx, restore)
	default:
		err = w.restoreImage(ctx, restore, w.path(string(mover.Target)))
	}
	if errors.Is(err, segments.ErrDiffers) || errors.Is(err, bucketfs.ErrDiffers) {
		w.result.Found, err = err.Error(), nil
	}
	return err
}

// stream reports its progress, and gives each file to use.
func (w work) stream(ctx context.Context, id, dir string, use func(*tar.Header, io.Reader) error) error {
	var done int64
	var said time.Time
	return w.repository.Stream(ctx, id, w.path(dir), func(file *tar.Header, contents io.Reader) error {
		if time.Since(said) > 2*time.Second {
			said = time.Now()
			w.report.say(fmt.Sprintf("%d MiB restored", done>>20))
		}
		done += file.Size
		return use(file, contents)
	})
}

func (w work) restoreFiles(ctx context.Context, restore *order.Restore) error {
	if err := w.repository.Restore(ctx, restore.ResticID, w.path(mover.RestoreRoot), restore.Verify); err != nil || restore.Verify {
		return err
	}
	w.report.say("100% restored, and being flushed")
	return flush(ctx, w.path(mover.RestoreRoot))
}

func (w work) restoreObjects(ctx context.Context, restore *order.Restore) error {
	each := func(use bucketfs.Adder) error {
		return w.stream(ctx, restore.ResticID, objectsDir, func(file *tar.Header, contents io.Reader) error {
			object, err := bucketfs.Decode(file.PAXRecords["SCHILY.xattr."+bucketfs.Attribute])
			if err != nil {
				return err
			}
			return use(object, file.Size, contents)
		})
	}
	if restore.Verify {
		return each(func(object bucketfs.Object, _ int64, contents io.Reader) error { return object.Verify(contents) })
	}
	bucket, err := bucketfs.Open(restore.Bucket, nil)
	if err != nil {
		return err
	}
	return bucket.Fill(ctx, each)
}

func (w work) restoreImage(ctx context.Context, restore *order.Restore, to string) (err error) {
	volume, err := device.Open(to, os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, volume.Close()) }()
	assembler := segments.NewAssembler(ctx, volume)
	if restore.Verify {
		assembler.Sums = segments.Sums{}
	}
	if err := cmp.Or(w.stream(ctx, restore.ResticID, imageDir, func(file *tar.Header, contents io.Reader) error {
		segment, err := segments.Number(path.Base(file.Name))
		if err != nil {
			return err
		}
		return assembler.Add(segment, file.Size, contents)
	}), assembler.Finish()); err != nil || !restore.Verify {
		return err
	}
	w.report.say("comparing checksums")
	if err := assembler.Sums.Compare(ctx, volume.Reader); err != nil || restore.Original == nil {
		return err
	}
	return w.compareWithOriginal(ctx, restore.Original, assembler.Sums)
}

// compareWithOriginal proves that no change was missed by any of the backups that this one builds on.
func (w work) compareWithOriginal(ctx context.Context, image *order.Image, sums segments.Sums) error {
	var differs error
	err := w.withSource(ctx, image, func(original driver.OpenSnapshot) error {
		w.report.say("comparing checksums with the snapshot")
		err := original.ListData(ctx, sums.Expect)
		if err == nil {
			err = sums.Compare(ctx, device.Reader{ReaderAt: original, Size: original.Size()})
		}
		// A difference counts only if the driver then vouches for what was read.
		if errors.Is(err, segments.ErrDiffers) {
			differs, err = err, nil
		}
		return err
	})
	return cmp.Or(err, differs)
}

// restoreImageAsFiles fills a file volume from the filesystem in an image. The image passes through the node's disk, where
// it takes as much room as it has data.
func (w work) restoreImageAsFiles(ctx context.Context, restore *order.Restore) error {
	dir, err := os.MkdirTemp("", "image-")
	if err != nil {
		return err
	}
	image, files := filepath.Join(dir, "image"), filepath.Join(dir, "files")
	if err := cmp.Or(os.Mkdir(files, 0o700), os.WriteFile(image, nil, 0o600), os.Truncate(image, restore.Size)); err != nil {
		return err
	}
	if err := w.restoreImage(ctx, restore, image); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(image, &stat); err != nil || stat.Blocks == 0 {
		// No pod had used the claim, so it has no filesystem.
		return err
	}
	if said, err := mountImage(ctx, image, files); err != nil {
		return fmt.Errorf("mounting the image: %w: %s", err, said)
	}
	return errors.Join(copyFiles(ctx, files, w.path(string(mover.Target)), w.report), unix.Unmount(files, 0))
}

// mountImage makes the entry of a free loop device itself, since a container's /dev has only those that existed at its start.
func mountImage(ctx context.Context, image, dir string) (said []byte, _ error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err := errors.Join(err, control.Close()); err != nil {
		return nil, err
	}
	var major, minor uint32
	text, err := os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", number))
	if _, scanErr := fmt.Sscanf(string(text), "%d:%d", &major, &minor); err != nil || scanErr != nil {
		return nil, cmp.Or(err, scanErr)
	}
	if err := unix.Mknod(fmt.Sprintf("/dev/loop%d", number), unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor))); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	found, err := formatOf(image)
	if err != nil {
		return nil, err
	}
	options := "loop,nosuid,nodev"
	if found == "xfs" {
		// XFS refuses a filesystem whose UUID is mounted already, as the original may be.
		options += ",nouuid"
	} else if found != "ext4" {
		return nil, fmt.Errorf("it holds %q, which is neither ext4 nor XFS", found)
	}
	return exec.CommandContext(ctx, "mount", "-t", found, "-o", options, image, dir).CombinedOutput()
}
