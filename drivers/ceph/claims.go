package ceph

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Claimed implements driver.Volumes.
func (v *images) Claimed(_ context.Context, skip func(string) bool) (volumes []driver.Claimed, err error) {
	err = v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		names, err := rbd.GetImageNames(io)
		for _, name := range names {
			if err == nil && !isSnapshotImage(name) && !skip(name) {
				err = ignoreMissing(withImageReadOnly(io, name, func(image *rbd.Image) error {
					from, originErr := originOf(image, name)
					size, sizeErr := image.GetSize()
					created, createdErr := image.GetCreateTimestamp()
					if from != nil {
						volumes = append(volumes, driver.Claimed{Volume: v.volume(size), Name: name, Claim: from.Claim, Created: time.Unix(created.Sec, created.Nsec)})
					}
					return errors.Join(originErr, sizeErr, createdErr)
				}))
			}
		}
		return err
	})
	return volumes, err
}

// withImageReadOnly sets no watch, which would be a write.
func withImageReadOnly(io *rados.IOContext, name string, work func(*rbd.Image) error) error {
	image, err := rbd.OpenImageReadOnly(io, name, rbd.NoSnapshot)
	if err != nil {
		return fmt.Errorf("image %s: %w", name, err)
	}
	return errors.Join(work(image), image.Close())
}

// Rebind implements driver.Volumes.
func (v *images) Rebind(_ context.Context, name string, claim v1alpha1.ClaimName) error {
	return v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		if err := io.SetPoolFullTry(); err != nil {
			return err
		}
		return withImage(io, name, func(image *rbd.Image) error {
			from, err := originOf(image, name)
			if from == nil || !from.Claim.Rename(claim) {
				return err
			}
			return from.store(image)
		})
	})
}
