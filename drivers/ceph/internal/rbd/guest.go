package rbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ceph/go-ceph/rados"
	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/kit"
)

// A guest keeps its images in an RBD namespace of its own. It therefore never sees anybody else's, and its key can be
// kept from them.

// EnsureAsGuest is Ensure in a cluster that Keelson does not run. It returns the name of the pool of the images' headers.
func (p *Pools) EnsureAsGuest(ctx context.Context, ceph *client.Client, object *v1alpha1.Pool) (string, error) {
	v := p.Volumes(ceph, object)
	set, err := pool.Find(ctx, ceph.Reader, v.spec)
	if err != nil {
		return "", err
	}
	if err := v.initialize(ctx); err != nil || !v.memory.initialized.Load() {
		return set.Meta, err
	}
	return set.Meta, v.tend()
}

// Forget is Release for a guest, which has nothing to revoke or to erase.
func (p *Pools) Forget(object *v1alpha1.Pool) { p.memories.Delete(object.Name) }

func checkGuestInitialized(p images.Pool) error {
	switch exists, err := fence.HasLedger(p.IO); {
	case client.IsDenied(err):
		return kit.Stalled("NotAllowed", "The key does not reach this pool. It needs the OSD capability: profile rbd pool=%s namespace=%s",
			p.Name, p.Namespace)
	case err == nil && !exists:
		return fmt.Errorf("%w. If the key cannot make its own namespace, have Ceph's administrator run: rbd namespace create %s/%s",
			errUninitialized, p.Name, p.Namespace)
	default:
		return err
	}
}

// initializeAsGuest makes the ledger last, so that it shows that all has been done.
func initializeAsGuest(p images.Pool) error {
	if err := ensureNamespace(p.Conn, p.Name, p.Namespace); client.IsDenied(err) {
		return kit.Stalled("NotAllowed", "The key cannot make its own namespace. Have Ceph's administrator run: "+
			"rbd namespace create %s/%s", p.Name, p.Namespace)
	} else if err != nil {
		return err
	}
	return fence.MakeLedger(p.IO)
}

func ensureNamespace(conn *rados.Conn, pool, namespace string) error {
	io, err := conn.OpenIOContext(pool)
	if err != nil {
		return err
	}
	defer io.Destroy()
	if exists, err := librbd.NamespaceExists(io, namespace); exists || err != nil {
		return err
	}
	return librbd.NamespaceCreate(io, namespace)
}

// AdmitGuest prepares a Pool for a guest, and returns the caps of its key.
func AdmitGuest(ctx context.Context, ceph *client.Client, object *v1alpha1.Pool, scope string) (cephx.Caps, error) {
	set, err := pool.Find(ctx, ceph.Reader, pool.OfPool(object))
	if err != nil {
		return cephx.Caps{}, err
	}
	return set.GuestCaps(scope), ceph.InPool(ctx, set.Data, func(conn *rados.Conn, data *rados.IOContext) error {
		// The first image in a pool of data would do this, outside the guest's namespace.
		err := checkInitialized(images.Pool{IO: data})
		if errors.Is(err, errUninitialized) {
			err = librbd.PoolInit(data, false)
		}
		return cmp.Or(err, ensureNamespace(conn, set.Meta, scope))
	})
}

// guestsImages names the images in all other namespaces, as NAMESPACE/IMAGE. It leaves p.IO in the last of them.
func guestsImages(p images.Pool) (all []string, _ error) {
	namespaces, err := librbd.NamespaceList(p.IO)
	for _, namespace := range namespaces {
		p.IO.SetNamespace(namespace)
		names, listErr := librbd.GetImageNames(p.IO)
		for _, name := range names {
			if !images.IsArchive(name) {
				all = append(all, namespace+"/"+name)
			}
		}
		err = errors.Join(err, listErr)
	}
	return all, err
}
