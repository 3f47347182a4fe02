// Package delta finds what differs between two snapshots of an RBD image, and turns a copy of one into a copy of the other by
// writing only that.
package delta

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/drivers/ceph/internal/client"
)

const (
	// block is the unit in which contents are compared and written.
	block = 4096
	// window is the part of an image whose changes are held in memory at once.
	window = 1 << 30
	// copiers is the number of objects that are worked on side by side.
	copiers = 4
)

// Source is the image that has the snapshots.
type Source struct {
	// Image is open to read. Apply changes the snapshot at which it is open.
	Image *rbd.Image
	// Data is the pool of its objects, for Apply's use alone, and Prefix starts their names.
	Data   *rados.IOContext
	Prefix string
}

// extent is a range of bytes in an image.
type extent struct{ start, end uint64 }

// Apply changes target, which holds what the snapshot from holds, to hold what the snapshot to holds. Either may be
// the older, and either may have been deleted for as long as a clone keeps it. After an error it can be repeated.
func Apply(ctx context.Context, source Source, from, to uint64, target *rbd.Image) error {
	if err := source.Image.SetSnapByID(to); err != nil {
		return err
	}
	info, err := source.Image.Stat()
	if err != nil {
		return err
	}
	if have, err := target.GetSize(); err != nil {
		return err
	} else if have != info.Size {
		if err := target.Resize(info.Size); err != nil {
			return err
		}
	}
	for start := uint64(0); start < info.Size && from != to; start += window {
		changed, err := source.changes(min(from, to), max(from, to), extent{start, min(start+window, info.Size)}, info.Obj_size)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("comparing two snapshots: %w", err)
		}
		if err := source.Image.SetSnapByID(to); err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(copiers)
		for _, part := range changed {
			group.Go(func() error { return copyExtent(source.Image, target, part, info.Obj_size) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return target.Flush()
}

// List calls found for ranges that cover what differs between two snapshots, within the size of the newer.
func List(ctx context.Context, source Source, older, newer uint64, found func(offset, length int64)) error {
	if err := source.Image.SetSnapByID(newer); err != nil {
		return err
	}
	info, err := source.Image.Stat()
	if err != nil {
		return err
	}
	for start := uint64(0); start < info.Size; start += window {
		changed, err := source.changes(older, newer, extent{start, min(start+window, info.Size)}, info.Obj_size)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("comparing two snapshots: %w", err)
		}
		for _, part := range changed {
			found(int64(part.start), int64(part.end-part.start))
		}
	}
	return nil
}

// changes returns, for each object that has changed, one extent that covers its changes.
func (s Source) changes(older, newer uint64, within extent, objectSize uint64) (spans, error) {
	if err := s.Image.SetSnapByID(newer); err != nil {
		return nil, err
	}
	changed := spans{}
	err := s.Image.DiffIterateByID(rbd.DiffIterateByIDConfig{
		FromSnapID: older, Offset: within.start, Length: within.end - within.start, IncludeParent: rbd.ExcludeParent, WholeObject: rbd.DisableWholeObject,
		Callback: func(offset, length uint64, _ int, _ any) int {
			changed.add(extent{max(offset, within.start), min(offset+length, within.end)}, objectSize)
			return 0
		},
	})
	inherited, overlapErr := s.Image.GetOverlap()
	if err := cmp.Or(err, overlapErr); err != nil {
		return nil, err
	}
	// In a clone, zeroing a whole object makes an empty one, which hides the parent's data. Ceph's diff goes by the
	// objects' own bytes and need not report that, so every new object counts as changed throughout.
	objects := extent{within.start / objectSize, (min(within.end, inherited) + objectSize - 1) / objectSize}
	now, err := s.existing(newer, objects, nil)
	if err != nil {
		return nil, err
	}
	before, err := s.existing(older, objects, now)
	for i := range before {
		if start := (objects.start + uint64(i)) * objectSize; now[i] && !before[i] {
			changed.add(extent{start, min(start+objectSize, within.end)}, objectSize)
		}
	}
	return changed, err
}

// existing says which of a range of objects exist in a snapshot. If among is given, it asks only about those.
func (s Source) existing(snapshot uint64, objects extent, among []bool) ([]bool, error) {
	if objects.end <= objects.start {
		return nil, nil
	}
	if err := s.Data.SetReadSnap(rados.SnapID(snapshot)); err != nil {
		return nil, err
	}
	exists := make([]bool, objects.end-objects.start)
	var group errgroup.Group
	group.SetLimit(2 * copiers)
	for i := range exists {
		if among != nil && !among[i] {
			continue
		}
		group.Go(func() error {
			_, err := s.Data.Stat(fmt.Sprintf("%s.%016x", s.Prefix, objects.start+uint64(i)))
			exists[i] = err == nil
			return client.IgnoreMissing(err)
		})
	}
	return exists, group.Wait()
}

// spans holds one extent for each object, by the object's number.
type spans map[uint64]extent

func (s spans) add(changed extent, objectSize uint64) {
	for changed.start < changed.end {
		object := changed.start / objectSize
		part := extent{changed.start, min(changed.end, (object+1)*objectSize)}
		changed.start = part.end
		if have, ok := s[object]; ok {
			part = extent{min(have.start, part.start), max(have.end, part.end)}
		}
		s[object] = part
	}
}

func copyExtent(source, target *rbd.Image, part extent, objectSize uint64) error {
	want, have := make([]byte, part.end-part.start), make([]byte, part.end-part.start)
	if err := errors.Join(read(source, want, part.start), read(target, have, part.start)); err != nil {
		return err
	}
	runs := differences(have, want)
	// Only a whole object can be discarded: librbd may skip a smaller range.
	if len(runs) > 0 && uint64(len(want)) == objectSize && len(bytes.TrimLeft(want, "\x00")) == 0 {
		_, err := target.Discard(part.start, objectSize)
		return err
	}
	var group errgroup.Group
	group.SetLimit(copiers)
	for _, run := range runs {
		group.Go(func() error {
			_, err := target.WriteAt(want[run.start:run.end], int64(part.start+run.start))
			return err
		})
	}
	return group.Wait()
}

func read(image *rbd.Image, into []byte, offset uint64) error {
	_, err := image.ReadAt(into, int64(offset))
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// differences returns the runs of blocks in which two buffers of one length differ.
func differences(have, want []byte) (runs []extent) {
	for start := uint64(0); start < uint64(len(want)); start += block {
		end := min(start+block, uint64(len(want)))
		switch last := len(runs) - 1; {
		case bytes.Equal(have[start:end], want[start:end]):
		case last >= 0 && runs[last].end == start:
			runs[last].end = end
		default:
			runs = append(runs, extent{start, end})
		}
	}
	return runs
}
