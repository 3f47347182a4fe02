package images

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

const (
	// KernelSnapshots is RBD_MAX_SNAP_COUNT in Linux's drivers/block/rbd.c. The kernel reads the snapshots of an image
	// and of each of its ancestors. It drops a longer list, and then waits for it for ever.
	KernelSnapshots = 510
	// When a snapshot has FlattenFrom ancestors, its chain is cut in the background; from FlattenFirst on, it is not
	// ready until then. An archive adds two, a clone one, and the kernel maps no image with more than 16.
	FlattenFrom, FlattenFirst = 6, 12
)

// Link is an image in a chain of clones.
type Link struct {
	ID, Name string
	// Snapshots counts those of every namespace, so also deleted ones that clones still use.
	Snapshots int
	// Position is the number of its snapshots that are older than the one from which the previous link is cloned.
	Position int
}

// Chain returns an image followed by its ancestors in the same pool, the nearest first.
func (p Pool) Chain(name string) (chain []Link, err error) {
	err = p.Read(name, func(image *rbd.Image) (err error) {
		chain, err = p.chainFrom(image, name, 0)
		return err
	})
	return chain, err
}

// Ancestors returns those of an open image that are in the same pool, the nearest first.
func (p Pool) Ancestors(image *rbd.Image) (chain []Link, err error) {
	parent, err := Parent(image)
	if parent == nil || int64(parent.Image.PoolID) != p.IO.GetPoolID() || parent.Image.PoolNamespace != p.Namespace {
		return nil, err
	}
	err = p.ReadByID(parent.Image.ImageID, func(opened *rbd.Image) (err error) {
		chain, err = p.chainFrom(opened, parent.Image.ImageName, parent.Snap.ID)
		return err
	})
	return chain, err
}

func (p Pool) chainFrom(image *rbd.Image, name string, clonedFrom uint64) ([]Link, error) {
	id, idErr := image.GetId()
	snapshots, listErr := image.GetSnapshotNames()
	first := Link{ID: id, Name: name, Snapshots: len(snapshots)}
	for _, snapshot := range snapshots {
		if snapshot.Id < clonedFrom {
			first.Position++
		}
	}
	further, err := p.Ancestors(image)
	return append([]Link{first}, further...), cmp.Or(idErr, listErr, err)
}

// Parent returns nil for an image that is not a clone.
func Parent(image *rbd.Image) (*rbd.ParentInfo, error) {
	parent, err := image.GetParent()
	return parent, client.IgnoreMissing(err)
}

// AnyClone returns nil if an image has no clone. A protected snapshot counts as having one.
func (p Pool) AnyClone(image *rbd.Image) (*rbdclass.Clone, error) {
	snapshots, listErr := image.GetSnapshotNames()
	id, idErr := image.GetId()
	if err := cmp.Or(listErr, idErr); err != nil {
		return nil, err
	}
	// The clone of the newest snapshot is likely to last longest.
	for _, snapshot := range slices.Backward(snapshots) {
		if clones, err := rbdclass.Clones(p.IO, p.Namespace, id, snapshot.Id); len(clones) > 0 {
			return &clones[0], nil
		} else if client.IgnoreMissing(err) != nil {
			return nil, err
		}
		if protected, err := image.GetSnapshot(snapshot.Name).IsProtected(); protected {
			return &rbdclass.Clone{Elsewhere: true}, nil
		} else if client.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return nil, nil
}

// Snapshot is an RBD snapshot. One that is deleted while it has clones moves to the trash's namespace, and is
// given here under the name that it had.
type Snapshot struct {
	ID        uint64
	Name      string
	Namespace rbd.SnapNamespaceType
}

// IsDeleted reports whether only its clones keep the snapshot.
func (s Snapshot) IsDeleted() bool { return s.Namespace == rbd.SnapNamespaceTypeTrash }

// Snapshots lists those of an image, the oldest first.
func Snapshots(image *rbd.Image) (snapshots []Snapshot, err error) {
	list, err := image.GetSnapshotNames()
	for _, listed := range list {
		namespace, err := image.GetSnapNamespaceType(listed.Id)
		snapshot := Snapshot{ID: listed.Id, Name: listed.Name, Namespace: namespace}
		if err == nil && snapshot.IsDeleted() {
			snapshot.Name, err = image.GetSnapTrashNamespace(listed.Id)
		}
		if err != nil {
			return nil, err
		}
		snapshots = append(snapshots, snapshot)
	}
	return snapshots, err
}

// CheckForKernel says why the kernel would hang if it were asked to map the image.
func (p Pool) CheckForKernel(name string) error {
	chain, err := p.Chain(name)
	for _, image := range chain {
		if image.Snapshots > KernelSnapshots {
			return fmt.Errorf("image %s has %d RBD snapshots, and the kernel can use at most %d. The operator is reducing them; "+
				"the Pool's status shows how far it is", image.Name, image.Snapshots, KernelSnapshots)
		}
	}
	return err
}
