package task

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/mover/device"
)

// copyBlocks leaves out zeros, so the target must be new, or hold a part of this same copy.
func copyBlocks(ctx context.Context, from, to string, report *progress) (err error) {
	source, sourceErr := device.Open(from, os.O_RDONLY)
	target, targetErr := device.Open(to, os.O_RDWR)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close(), target.Close()) }()
	if target.Size < source.Size {
		return fmt.Errorf("the source has %d bytes, and the target only %d", source.Size, target.Size)
	}
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(device.Requests)
	for chunk := int64(0); chunk < source.Chunks() && copying.Err() == nil; chunk++ {
		report.set(chunk * 100 / source.Chunks())
		group.Go(func() error {
			buffer := device.NewBuffer()
			defer device.Free(buffer)
			data, err := source.ReadChunk(chunk, buffer)
			if err != nil {
				return err
			}
			return target.WriteChunk(chunk, data)
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	return target.Sync()
}
