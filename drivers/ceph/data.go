package ceph

import (
	"context"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/cephfs"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/peer"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
	"keelson.dev/keelson/drivers/ceph/internal/rgw"
	"keelson.dev/keelson/drivers/ceph/internal/work"
)

// These implement driver.Block and driver.FenceKeeper.

func (s *system) EnsurePool(ctx context.Context, c *driver.Cluster, p *v1alpha1.Pool) error {
	return s.block.Ensure(ctx, s.open(c), p)
}

func (s *system) ObservePool(ctx context.Context, c *driver.Cluster, p *v1alpha1.Pool) (driver.DataState, error) {
	return s.block.Observe(ctx, s.view(c), p)
}

func (s *system) ReleasePool(ctx context.Context, c *driver.Cluster, p *v1alpha1.Pool) error {
	return s.block.Release(ctx, s.open(c), p)
}

func (s *system) BlockVolumes(c *driver.Cluster, p *v1alpha1.Pool) driver.BlockVolumes {
	return s.block.Volumes(s.open(c).Ceph, p)
}

func (s *system) Fences(ctx context.Context, c *driver.Cluster) ([]driver.Fence, error) {
	return fence.List(ctx, s.view(c).Ceph)
}

func (s *system) Lift(ctx context.Context, c *driver.Cluster, lifted driver.Fence) error {
	return fence.Lift(ctx, s.open(c).Ceph, lifted.Attachment)
}

func (s *system) TendFences(ctx context.Context, c *driver.Cluster) error {
	return s.fences.Tend(ctx, s.open(c).Ceph)
}

// These implement driver.File.

func (s *system) EnsureFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) error {
	return cephfs.Ensure(ctx, s.open(c), &s.pools, fs)
}

func (s *system) ObserveFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) (driver.DataState, error) {
	return cephfs.Observe(ctx, s.view(c), &s.pools, fs)
}

func (s *system) FilesystemDaemons(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) ([]driver.Daemon, error) {
	return cephfs.Daemons(ctx, s.view(c), fs)
}

func (s *system) ReleaseFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) error {
	return cephfs.Release(ctx, s.open(c), &s.pools, fs)
}

func (s *system) FileVolumes(c *driver.Cluster, fs *v1alpha1.Filesystem) driver.Volumes {
	return cephfs.VolumesOf(s.open(c).Ceph, fs, &s.fileSnapshots)
}

// These implement driver.Object and driver.AdminChannel.

func (s *system) EnsureStore(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return rgw.Ensure(ctx, s.open(c), &s.pools, store)
}

func (s *system) ObserveStore(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore) (driver.DataState, error) {
	return s.pools.Observe(ctx, s.view(c).Ceph, pool.OfStore(store))
}

func (s *system) Gateway(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore, certificate []byte) (driver.Daemon, error) {
	return s.LinkedGateway(ctx, c, store, certificate, nil)
}

func (s *system) ReleaseStore(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return rgw.Release(ctx, s.open(c), &s.pools, store)
}

func (s *system) Buckets(c *driver.Cluster, store *v1alpha1.ObjectStore, endpoint driver.Endpoint) (driver.Buckets, error) {
	return s.stores.Buckets(s.view(c), s.Notes(c), store, endpoint)
}

func (s *system) AdminCertificate(c *driver.Cluster, store *v1alpha1.ObjectStore) ([]byte, error) {
	certificate, err := rgw.AdminCertificate(s.view(c), store)
	return certificate.DER, err
}

// TakesExisting implements driver.Adopter.
func (*system) TakesExisting() {}

// Inventory implements driver.Inventory.
func (s *system) Inventory(ctx context.Context, c *driver.Cluster) ([]driver.Stored, error) {
	return pool.Inventory(ctx, s.view(c).Ceph)
}

// RevokeRetained implements driver.Revoker.
func (s *system) RevokeRetained(ctx context.Context, c *driver.Cluster, retained driver.Stored, nodes []driver.Node) error {
	keys := s.open(c).Keys
	return work.Each(keysToRevoke(retained, nodes, c.Spec.IgnoreNodes), func(entity string) error {
		return keys.KeepRevoked(ctx, entity)
	})
}

// keysToRevoke is empty while a node has the data mounted, or has yet to say whether it has.
func keysToRevoke(retained driver.Stored, nodes []driver.Node, ignored []v1alpha1.NodeName) []string {
	var entities []string
	switch name := retained.Name; retained.Kind {
	case driver.KindObjectStore:
		return []string{rgw.Entity(name)}
	case driver.KindPool:
		entities = auth.NodeEntities(pool.BlockUser(name))
	case driver.KindFilesystem:
		entities = cephfs.Entities(name)
	}
	for _, node := range nodes {
		silent := node.Up && !node.Reported && !slices.Contains(ignored, v1alpha1.NodeName(node.Name))
		if silent || slices.ContainsFunc(node.Logins, func(user string) bool { return slices.Contains(entities, "client."+user) }) {
			return nil
		}
	}
	return entities
}

// EnsureKey implements driver.Keys.
func (s *system) EnsureKey(ctx context.Context, c *driver.Cluster, key *v1alpha1.ClientKey,
	grant driver.Grant) (map[string][]byte, error) {
	h, profile, rights := s.open(c), "rbd", "rw"
	if key.Spec.Guest {
		return ensureGuestKey(ctx, h, key, grant)
	} else if key.Spec.Peer {
		return peer.EnsureKey(ctx, h, key, grant)
	}
	if key.Spec.Access == v1alpha1.ReadOnly {
		profile, rights = "rbd-read-only", "r"
	}
	var pools, filesystems []cephx.Caps
	for _, p := range grant.Pools {
		names, err := pool.Locate(ctx, h.Ceph.Reader, pool.OfPool(p))
		if err != nil {
			return nil, err
		}
		pools = append(pools, names.BlockCaps(profile))
	}
	for _, fs := range grant.Filesystems {
		name, err := cephfs.NameOf(ctx, h.Ceph.Reader, fs)
		if err != nil {
			return nil, err
		}
		filesystems = append(filesystems, cephfs.Caps(rights, name, "/"))
	}
	return h.Keys.EnsureClientKey(ctx, key, auth.GrantCaps(pools, filesystems, key.Spec.Access))
}

// ensureGuestKey makes room for another Kubernetes in each Pool and Filesystem, and a key that reaches nothing else.
func ensureGuestKey(ctx context.Context, h cluster.Handle, key *v1alpha1.ClientKey, grant driver.Grant) (map[string][]byte, error) {
	scope := auth.GuestScope(key)
	var pools, filesystems []cephx.Caps
	for _, p := range grant.Pools {
		caps, err := rbd.AdmitGuest(ctx, h.Ceph, p, scope)
		if err != nil {
			return nil, err
		}
		pools = append(pools, caps)
	}
	for _, fs := range grant.Filesystems {
		caps, err := cephfs.GuestCaps(ctx, h.Ceph.Reader, fs, scope)
		if err != nil {
			return nil, err
		}
		filesystems = append(filesystems, caps)
	}
	return h.Keys.EnsureClientKey(ctx, key, auth.GrantCaps(pools, filesystems, key.Spec.Access))
}

// RevokeKey implements driver.Keys.
func (s *system) RevokeKey(ctx context.Context, c *driver.Cluster, key *v1alpha1.ClientKey) error {
	h := s.open(c)
	if err := h.Keys.RevokeClientKey(ctx, key); err != nil || !key.Spec.Peer {
		return err
	}
	return peer.EndSessions(ctx, h.Ceph, key)
}
