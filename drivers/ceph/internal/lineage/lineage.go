// Package lineage follows an RBD image to its ancestors, and knows how much of that Linux's client can take.
package lineage

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// KernelSnapshots is RBD_MAX_SNAP_COUNT in Linux's drivers/block/rbd.c. The kernel reads the snapshots of an image
// and of each of its ancestors. It drops a longer list, and then waits for it for ever.
const KernelSnapshots = 510

// Image is an image in a chain of clones.
type Image struct {
	ID, Name string
	// Snapshots counts those of every namespace, so also deleted ones that clones still use.
	Snapshots int
	// Position is the number of its snapshots that are older than the one from which the chain's previous image is cloned.
	Position int
}

// Of returns an image followed by its ancestors in the same pool, the nearest first.
func Of(io *rados.IOContext, name string) ([]Image, error) {
	image, err := rbd.OpenImageReadOnly(io, name, rbd.NoSnapshot)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", name, err)
	}
	id, idErr := image.GetId()
	snapshots, snapshotsErr := image.GetSnapshotNames()
	ancestors, err := Ancestors(io, image)
	return append([]Image{{ID: id, Name: name, Snapshots: len(snapshots)}}, ancestors...), errors.Join(idErr, snapshotsErr, err, image.Close())
}

// Parent returns nil for an image that is not a clone.
func Parent(image *rbd.Image) (*rbd.ParentInfo, error) {
	parent, err := image.GetParent()
	if link.Errno(err) == syscall.ENOENT {
		return nil, nil
	}
	return parent, err
}

// Ancestors returns those of an open image that are in the same pool, the nearest first.
func Ancestors(io *rados.IOContext, image *rbd.Image) ([]Image, error) {
	parent, err := Parent(image)
	if parent == nil || int64(parent.Image.PoolID) != io.GetPoolID() || parent.Image.PoolNamespace != "" {
		return nil, err
	}
	opened, err := rbd.OpenImageByIdReadOnly(io, parent.Image.ImageID, rbd.NoSnapshot)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", parent.Image.ImageName, err)
	}
	snapshots, snapshotsErr := opened.GetSnapshotNames()
	nearest := Image{ID: parent.Image.ImageID, Name: parent.Image.ImageName, Snapshots: len(snapshots)}
	for _, snapshot := range snapshots {
		if snapshot.Id < parent.Snap.ID {
			nearest.Position++
		}
	}
	further, err := Ancestors(io, opened)
	return append([]Image{nearest}, further...), errors.Join(snapshotsErr, err, opened.Close())
}

// CheckForKernel says why the kernel would hang if it were asked to map the image.
func CheckForKernel(io *rados.IOContext, name string) error {
	chain, err := Of(io, name)
	for _, image := range chain {
		if image.Snapshots > KernelSnapshots {
			return fmt.Errorf("image %s has %d RBD snapshots, and the kernel can use at most %d. The operator is reducing them; the Pool's status shows how far it is",
				image.Name, image.Snapshots, KernelSnapshots)
		}
	}
	return err
}
