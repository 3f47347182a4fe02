package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/rbdclass"
)

// Claimed implements driver.Volumes.
func (v *images) Claimed(_ context.Context, skip func(string) bool) (volumes []driver.Claimed, err error) {
	err = v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		names, err := rbdclass.Names(io)
		for id, name := range names {
			if isSnapshotImage(name) || skip(name) {
				continue
			}
			if volume, err := v.claimed(io, id, name); ignoreMissing(err) != nil {
				return fmt.Errorf("image %s: %w", name, err)
			} else if volume != nil {
				volumes = append(volumes, *volume)
			}
		}
		return err
	})
	slices.SortFunc(volumes, func(a, b driver.Claimed) int { return cmp.Compare(a.Name, b.Name) })
	return volumes, err
}

// claimed returns nil for an image without an origin. It does not open the image: every new claim and every reconcile
// of the Pool comes here, and a clone of a volume with hundreds of snapshots is slow to open.
func (v *images) claimed(io *rados.IOContext, id, name string) (*driver.Claimed, error) {
	text, err := rbdclass.Metadata(io, id, originKey)
	from, err := parseOrigin(name, text, err)
	if from == nil {
		return nil, err
	}
	size, sizeErr := rbdclass.Size(io, id)
	created, createdErr := rbdclass.Created(io, id)
	if err := cmp.Or(sizeErr, createdErr); err != nil {
		return nil, err
	}
	return &driver.Claimed{Volume: v.volume(size), Name: name, Claim: from.Claim, Created: created}, nil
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
