package rbd

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ceph/go-ceph/rados"
	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/kit"
)

// Volumes are the volumes and snapshots of one Pool. Get, List, Claimed and Trash write nothing.
type Volumes struct {
	*Pools
	ceph   *client.Client
	spec   pool.Spec
	memory *memory
	// existing is true if Keelson did not make the pool.
	existing bool
}

var _ interface {
	driver.BlockVolumes
	driver.Snapshots
	driver.SnapshotCutter
	driver.SnapshotLocator
	driver.RoomMaker
	driver.SharedBlockVolumes
	driver.SpaceMeter
} = (*Volumes)(nil)

// Volumes returns those of one Pool.
func (p *Pools) Volumes(ceph *client.Client, object *v1alpha1.Pool) *Volumes {
	return &Volumes{Pools: p, ceph: ceph, spec: pool.OfPool(object), memory: p.memoryOf(object), existing: object.Spec.Existing != ""}
}

func (v *Volumes) with(ctx context.Context, do func(images.Pool) error) error {
	return inPool(ctx, v.ceph.Reader, v.spec, do)
}

// inPool opens a Pool under the names that its RADOS pools have now.
func inPool(ctx context.Context, ceph *client.Reader, spec pool.Spec, do func(images.Pool) error) error {
	names, err := pool.Locate(ctx, ceph, spec)
	if err != nil {
		return err
	}
	return ceph.InPool(ctx, names.Meta, func(conn *rados.Conn, io *rados.IOContext) error {
		return do(images.Pool{Conn: conn, IO: io, Name: names.Meta, Data: names.Data, Namespace: ceph.Scope()})
	})
}

func (v *Volumes) describe(p images.Pool, size uint64) driver.Volume {
	volume := driver.Volume{Size: int64(size), Context: map[string]string{access.ContextPool: p.Name}}
	if p.Data != v.spec.Owner().Name {
		volume.Context[access.ContextDataPool] = p.Data
	}
	if p.Namespace != "" {
		volume.Context[access.ContextNamespace] = p.Namespace
	}
	return volume
}

// Create implements driver.Volumes. Storing the origin is the last step, and marks the image as finished.
func (v *Volumes) Create(ctx context.Context, request driver.VolumeRequest) (volume driver.Volume, err error) {
	want := images.Origin{Name: request.Name, Claim: request.Claim}
	err = v.with(ctx, func(p images.Pool) (err error) {
		if request.Source == nil {
			err = p.Create(request.Name, request.Size)
		} else {
			want.Source = request.Source.Name
			err = v.jobs.copying.do(ctx, func() error { return v.cloneSource(ctx, p, request.Name, *request.Source) })
		}
		if err != nil {
			return fmt.Errorf("making the image: %w", err)
		}
		return p.Edit(request.Name, func(image *librbd.Image) error {
			have, err := images.OriginOf(image, request.Name)
			switch {
			case err != nil:
			case have == nil:
				// A clone starts with the size of its source.
				if volume, err = v.grow(p, image, request.Size); err == nil {
					err = want.Store(image)
				}
			case have.Source != want.Source:
				err = driver.ErrDiffers
			default:
				volume, err = v.grow(p, image, 0)
			}
			return err
		})
	})
	return volume, err
}

// grow makes an image at least as large as size, and describes it.
func (v *Volumes) grow(p images.Pool, image *librbd.Image, size int64) (driver.Volume, error) {
	have, err := image.GetSize()
	if err == nil && have < uint64(size) {
		have, err = uint64(size), image.Resize(uint64(size))
	}
	return v.describe(p, have), err
}

func (v *Volumes) Expand(ctx context.Context, name string, size int64) (volume driver.Volume, err error) {
	err = v.with(ctx, func(p images.Pool) error {
		return p.Edit(name, func(image *librbd.Image) (err error) {
			volume, err = v.grow(p, image, size)
			return err
		})
	})
	return volume, err
}

func (v *Volumes) Get(ctx context.Context, name string) (volume driver.Volume, err error) {
	err = v.with(ctx, func(p images.Pool) error {
		return p.Read(name, func(image *librbd.Image) error {
			size, err := image.GetSize()
			volume = v.describe(p, size)
			return err
		})
	})
	return volume, err
}

// List implements driver.Volumes. It also names the guests' images, which would go with the pool.
func (v *Volumes) List(ctx context.Context) (names []string, err error) {
	err = v.with(ctx, func(p images.Pool) (err error) {
		if names, err = librbd.GetImageNames(p.IO); err != nil || p.Namespace != "" {
			return err
		}
		guests, err := guestsImages(p)
		names = append(names, guests...)
		return err
	})
	return slices.DeleteFunc(names, images.IsArchive), err
}

// Claimed implements driver.Volumes. It opens no image: every new claim and every reconcile of the Pool comes here, and
// a clone of a volume with hundreds of snapshots is slow to open.
func (v *Volumes) Claimed(ctx context.Context, skip func(string) bool) (volumes []driver.Claimed, err error) {
	err = v.with(ctx, func(p images.Pool) error {
		names, err := rbdclass.Names(p.IO)
		for id, name := range names {
			if images.IsSnapshot(name) || skip(name) {
				continue
			}
			origin, err := p.OriginByID(id, name)
			if origin != nil {
				size, sizeErr := rbdclass.Size(p.IO, id)
				created, createdErr := rbdclass.Created(p.IO, id)
				isCopy, copyErr := rbdclass.IsCopy(p.IO, id)
				if err = cmp.Or(sizeErr, createdErr, copyErr); err == nil && !isCopy {
					volumes = append(volumes, driver.Claimed{Volume: v.describe(p, size), Name: name, Claim: origin.Claim, Created: created})
				}
			}
			if err = cmp.Or(ctx.Err(), client.IgnoreMissing(err)); err != nil {
				return fmt.Errorf("image %s: %w", name, err)
			}
		}
		return err
	})
	slices.SortFunc(volumes, func(a, b driver.Claimed) int { return cmp.Compare(a.Name, b.Name) })
	return volumes, err
}

func (v *Volumes) Rebind(ctx context.Context, name string, claim v1alpha1.ClaimName) error {
	return v.with(ctx, func(p images.Pool) error {
		if err := p.IO.SetPoolFullTry(); err != nil {
			return err
		}
		return p.Edit(name, func(image *librbd.Image) error {
			origin, err := images.OriginOf(image, name)
			if origin == nil || !origin.Claim.Rename(claim) {
				return err
			}
			return origin.Store(image)
		})
	})
}

func (v *Volumes) MakeRoom(ctx context.Context) error {
	names, err := pool.Locate(ctx, v.ceph.Reader, v.spec)
	if err != nil {
		return err
	}
	if v.ceph.IsGuest() || (v.existing && names.DataPool.HasFlag("full_quota")) {
		return kit.Stalled(driver.ReasonFull, "The limit at which the pool %s is full is not Keelson's to lift. "+
			"Raise it in Ceph, or free space", names.Data)
	}
	return v.fullness.Lift(v.ceph, names.Names())
}
