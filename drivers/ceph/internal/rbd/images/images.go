// Package images has the steps that Keelson takes on single RBD images: opening, making, cloning and trashing them,
// reading and writing Keelson's mark, and following a clone to its ancestors. It keeps no state and takes no locks.
//
// Making an image takes several writes, and the operator may die between any two. So every step can be repeated, and
// an image counts as finished only once it has its Origin, which is written last.
package images

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

// Pool is an open pool of images.
type Pool struct {
	Conn *rados.Conn
	// IO is open on the pool of the images' headers.
	IO *rados.IOContext
	// Name is that pool's name in Ceph. Data names the pool for the data of new images, which may be the same.
	Name, Data string
	// Namespace is the RADOS namespace that IO is in. It is empty except for a guest.
	Namespace string
}

// Edit opens an image for writing. That sets a watch, which is itself a write, and so waits while the pool is full.
func (p Pool) Edit(name string, do func(*rbd.Image) error) error {
	return p.open(rbd.OpenImage, name, do)
}

// Read opens an image without writing anything.
func (p Pool) Read(name string, do func(*rbd.Image) error) error {
	return p.open(rbd.OpenImageReadOnly, name, do)
}

// EditByID is Edit for an image that may be in the trash.
func (p Pool) EditByID(id string, do func(*rbd.Image) error) error {
	return p.open(rbd.OpenImageById, id, do)
}

// ReadByID is Read for an image that may be in the trash.
func (p Pool) ReadByID(id string, do func(*rbd.Image) error) error {
	return p.open(rbd.OpenImageByIdReadOnly, id, do)
}

type opener func(io *rados.IOContext, nameOrID, snapshot string) (*rbd.Image, error)

func (p Pool) open(open opener, nameOrID string, do func(*rbd.Image) error) error {
	image, err := open(p.IO, nameOrID, rbd.NoSnapshot)
	if err != nil {
		return fmt.Errorf("image %s: %w", nameOrID, err)
	}
	return errors.Join(do(image), image.Close())
}

// InOther opens a pool by its ID, such as the pool of an image's data.
func (p Pool) InOther(id int64, do func(*rados.IOContext) error) error {
	name, err := p.Conn.GetPoolByID(id)
	if err != nil {
		return fmt.Errorf("the pool with the ID %d: %w", id, err)
	}
	io, err := p.Conn.OpenIOContext(name)
	if err != nil {
		return err
	}
	defer io.Destroy()
	io.SetNamespace(p.Namespace)
	return do(io)
}

// ID returns an empty string if there is no image of that name outside the trash.
func (p Pool) ID(name string) (string, error) {
	id, err := rbdclass.IDOf(p.IO, name)
	return id, client.IgnoreMissing(err)
}

// withOptions gives the options of a new image. Without the exclusive lock, the operator can snapshot and grow an image
// whoever has it mapped; package writer keeps it to one writer.
func (p Pool) withOptions(do func(*rbd.ImageOptions) error) error {
	options := rbd.NewRbdImageOptions()
	defer options.Destroy()
	err := options.SetUint64(rbd.ImageOptionFeatures, rbd.FeatureLayering|rbd.FeatureDeepFlatten)
	if err == nil && p.Data != p.Name {
		err = options.SetString(rbd.ImageOptionDataPool, p.Data)
	}
	if err != nil {
		return err
	}
	return do(options)
}

// Create makes an empty image unless it exists. A crash in the middle leaves a name that can be neither opened nor
// made again until it is removed.
func (p Pool) Create(name string, size int64) error {
	return p.withOptions(func(options *rbd.ImageOptions) error {
		if err := rbd.CreateImage(p.IO, name, uint64(size), options); client.Errno(err) != syscall.EEXIST {
			return err
		}
		if err := p.Read(name, func(*rbd.Image) error { return nil }); !client.IsMissing(err) {
			return err
		}
		if err := p.removeRemains(name); err != nil {
			return err
		}
		return rbd.CreateImage(p.IO, name, uint64(size), options)
	})
}

// Clone makes an image from an RBD snapshot of parent. The caller has seen that IsCloned is false.
func (p Pool) Clone(parent, snapshot, name string) error {
	// A clone that was cut short may lack the link to its parent. It has never been handed out.
	if err := p.removeRemains(name); err != nil {
		return err
	}
	return p.withOptions(func(options *rbd.ImageOptions) error {
		// This format lets a parent go to the trash while it has clones.
		if err := options.SetUint64(rbd.ImageOptionCloneFormat, 2); err != nil {
			return err
		}
		return rbd.CloneImage(p.IO, parent, snapshot, p.IO, name, options)
	})
}

// IsCloned reports whether a clone has got as far as being linked to its parent, or further.
func (p Pool) IsCloned(name string) (cloned bool, err error) {
	err = p.Read(name, func(image *rbd.Image) error {
		origin, originErr := OriginOf(image, name)
		parent, parentErr := Parent(image)
		cloned = origin != nil || parent != nil
		return cmp.Or(originErr, parentErr)
	})
	return cloned, client.IgnoreMissing(err)
}

// removeRemains removes what is left of an image whose making was cut short. An image that holds any
// data, which no such image can, is never removed.
func (p Pool) removeRemains(name string) error {
	var written int64
	err := p.Edit(name, func(image *rbd.Image) (err error) {
		written, err = Allocated(image, rbd.ExcludeParent)
		return err
	})
	if written > 0 {
		return fmt.Errorf("image %s holds data: %w", name, driver.ErrDiffers)
	} else if client.IgnoreMissing(err) != nil {
		return err
	}
	if err := rbd.RemoveImage(p.IO, name); client.IgnoreMissing(err) != nil {
		return err
	}
	return client.IgnoreMissing(p.IO.Delete(rbdclass.IDObject(name)))
}

// Allocated adds up the sizes of an image's objects, with or without those that it inherits.
func Allocated(image *rbd.Image, parent rbd.DiffIncludeParent) (bytes int64, err error) {
	size, err := image.GetSize()
	if err != nil {
		return 0, err
	}
	err = image.DiffIterate(rbd.DiffIterateConfig{
		Length: size, IncludeParent: parent, WholeObject: rbd.EnableWholeObject,
		Callback: func(_, length uint64, exists int, _ any) int {
			if exists != 0 {
				bytes += int64(length)
			}
			return 0
		},
	})
	return bytes, err
}

// Freeze finishes the image of a snapshot, which has been cloned from parent, and returns its origin. It leaves an
// image that is finished as it is.
func (p Pool) Freeze(image *rbd.Image, parent string, want Origin) (*Origin, error) {
	if have, err := OriginOf(image, want.Name); have != nil || err != nil {
		return have, err
	}
	if err := errors.Join(EnsureSnapshot(image, Frozen), p.RemoveSnapshot(parent, want.Name)); err != nil {
		return nil, err
	}
	return &want, want.Store(image)
}

// EnsureSnapshot makes an RBD snapshot unless it exists.
func EnsureSnapshot(image *rbd.Image, name string) error {
	if _, err := image.CreateSnapshot(name); client.Errno(err) != syscall.EEXIST {
		return err
	}
	return nil
}

// RemoveSnapshot lets go of an RBD snapshot, if it exists. Ceph keeps its data for as long as it has clones.
func (p Pool) RemoveSnapshot(name, snapshot string) error {
	return client.IgnoreMissing(p.Edit(name, func(image *rbd.Image) error { return image.GetSnapshot(snapshot).Remove() }))
}

// Flatten copies into an image what it shares with its parent. Clients that have its clones open need not know.
func (p Pool) Flatten(id, name string) error {
	return p.EditByID(id, func(image *rbd.Image) error {
		parent, parentErr := Parent(image)
		origin, originErr := OriginOf(image, name)
		if err := cmp.Or(parentErr, originErr); err != nil || parent == nil {
			return err
		}
		if origin != nil {
			origin.Flattened = true
			if err := origin.Store(image); err != nil {
				return err
			}
		}
		return image.Flatten()
	})
}

// Trash moves an image to the trash, and gives it Keelson's mark if its making was never finished. It changes p.IO so
// that a full pool does not stop it.
func (p Pool) Trash(name string) error {
	if err := p.IO.SetPoolFullTry(); err != nil {
		return err
	}
	var origin *Origin
	err := p.Read(name, func(image *rbd.Image) (err error) {
		origin, err = OriginOf(image, name)
		return err
	})
	if err == nil && origin == nil {
		err = p.Edit(name, func(image *rbd.Image) error {
			// Whoever was making the image may have finished it meanwhile.
			if origin, err := OriginOf(image, name); origin != nil || err != nil {
				return err
			}
			return Origin{Name: name}.Store(image)
		})
	}
	if client.IgnoreMissing(err) == nil {
		err = rbd.GetImage(p.IO, name).Trash(0)
	}
	if client.IsMissing(err) {
		return p.removeRemains(name)
	}
	return err
}
