// Package cephfs runs Filesystems: their entry in Ceph's filesystem map, their metadata servers and NFS export, and
// the subvolumes that back their claims.
//
// A Filesystem is the CephFS filesystem whose metadata pool carries its mark (see package pool), whatever that is
// called. Ceph's manager keeps the subvolumes, their snapshots and their clones. What the manager cannot know lies in
// Keelson's index, one object in the metadata pool: which claim a subvolume is for, where each snapshot is, and which
// volumes are in the trash. An entry there is the mark without which no subvolume is erased.
package cephfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const (
	// group holds every claim's subvolume, and is all that the nodes' key reaches.
	group = "keelson"
	// rootInode is the object in the metadata pool that the first server writes, and no other ever makes.
	rootInode = "1.00000000.inode"
)

// filesystem is a Filesystem as Ceph knows it.
type filesystem struct {
	// name is what it is called in Ceph, or will be.
	name  string
	spec  pool.Spec
	pools pool.Set
	// entry is nil while it is not in Ceph's map: before it is made, and while it is retained.
	entry *model.Filesystem
	// nameTaken is true if it has no entry, and somebody else's filesystem has its name.
	nameTaken bool
}

func locate(ctx context.Context, r *client.Reader, fs *v1alpha1.Filesystem) (filesystem, error) {
	// In this order, because the pools exist before the entry does.
	fsmap, err := r.FSMap(ctx)
	spec := pool.OfFilesystem(fs)
	if client.IsDenied(err) {
		err = kit.Stalled("NotAllowed", "The key does not reach any filesystem. It needs the monitor capability: allow r fsname=%s", fs.Spec.Existing)
	} else if err == nil && fs.Spec.Existing != "" {
		spec, err = poolsOfExisting(ctx, r, fs, fsmap)
	}
	if err != nil {
		return filesystem{}, err
	}
	pools, err := pool.Locate(ctx, r, spec)
	f := identify(fs.Name, pools, fsmap)
	f.spec = spec
	return f, err
}

// poolsOfExisting reads the pools of a filesystem that Keelson did not make from Ceph's map.
func poolsOfExisting(ctx context.Context, r *client.Reader, fs *v1alpha1.Filesystem, fsmap *model.FSMap) (pool.Spec, error) {
	entry := fsmap.Filesystem(string(fs.Spec.Existing))
	if entry == nil {
		return nil, kit.Stalled("NotFound", "Ceph has no filesystem %s, or the key does not reach it. Make it there, "+
			"or apply this Filesystem anew with another name in spec.existing", fs.Spec.Existing)
	}
	osdmap, err := r.OSDMap(ctx)
	if err != nil {
		return nil, err
	}
	nameOf := func(id int64) string {
		return cmp.Or(model.Find(osdmap.Pools, func(p *model.Pool) bool { return p.ID == id }), &model.Pool{}).Name
	}
	var names []string
	for _, id := range entry.Map.DataPools {
		names = append(names, nameOf(id))
	}
	data := cmp.Or(string(fs.Spec.ExistingDataPool), cmp.Or(names...))
	if !slices.Contains(names, data) {
		return nil, kit.Stalled("NotFound", "The filesystem %s has no data pool %s. It has: %s", entry.Map.Name, data, kit.Names(names))
	}
	return pool.Existing(pool.Owner{Kind: driver.KindFilesystem, Name: fs.Name}, data, nameOf(entry.Map.MetadataPool)), nil
}

// identify gives a filesystem its object's name only if it has never had one.
func identify(object string, pools pool.Set, fsmap *model.FSMap) filesystem {
	name := object
	if meta := pools.MetaPool; meta != nil {
		entry := model.Find(fsmap.Filesystems, func(f *model.Filesystem) bool { return f.Map.MetadataPool == meta.ID })
		if entry != nil {
			return filesystem{name: entry.Map.Name, pools: pools, entry: entry}
		}
		name = cmp.Or(lastName(meta), object)
	}
	return filesystem{name: name, pools: pools, nameTaken: fsmap.Filesystem(name) != nil}
}

// lastName is the name of the last filesystem that had this metadata pool, or nothing. Ceph writes it on the pool,
// beside Keelson's mark, where it outlasts the entry in the map.
func lastName(meta *model.Pool) string { return meta.Applications["cephfs"]["metadata"] }

// locateOwn is locate for a caller that cannot go on if the name is taken.
func locateOwn(ctx context.Context, r *client.Reader, fs *v1alpha1.Filesystem) (filesystem, error) {
	f, err := locate(ctx, r, fs)
	if err == nil && f.nameTaken {
		err = kit.Stalled("NameTaken", "Ceph already has a filesystem %s that Keelson did not make. Choose another name, "+
			"or use that filesystem through spec.existing", f.name)
	}
	return f, err
}

// NameOf returns what a Filesystem is called in Ceph.
func NameOf(ctx context.Context, r *client.Reader, fs *v1alpha1.Filesystem) (string, error) {
	f, err := locate(ctx, r, fs)
	return f.name, err
}

// Caps reach the filesystem of that name in Ceph from path down, with the rights "r" or "rw".
func Caps(rights, name, path string) cephx.Caps {
	return cephx.Caps{
		Mon: "allow r fsname=" + name,
		MDS: fmt.Sprintf("allow %s fsname=%s path=%s", rights, name, path),
		OSD: fmt.Sprintf("allow %s tag cephfs data=%s", rights, name),
	}
}

// nodeCaps reach Keelson's volumes. In a filesystem that Keelson did not make, those may also have been ceph-csi's.
func nodeCaps(fs *v1alpha1.Filesystem, f filesystem) cephx.Caps {
	caps := Caps("rw", f.name, "/volumes/"+group)
	if fs.Spec.Existing != "" {
		caps.MDS += ", " + Caps("rw", f.name, "/volumes/"+model.CSIGroup).MDS
	}
	return caps
}

// Entities lists all that hold a key to a Filesystem: the nodes, its servers and its export.
func Entities(object string) []string {
	entities := append(auth.NodeEntities(pool.FileUser(object)), exportEntity(object))
	for _, server := range serverNames(object, model.MostActiveServers) {
		entities = append(entities, serverEntity(server))
	}
	return entities
}

// Ensure makes a Filesystem or brings it in line with its spec. A filesystem that exists gets its keys even while a
// change of its layout is refused.
func Ensure(ctx context.Context, c cluster.Handle, pools *pool.Pools, fs *v1alpha1.Filesystem) error {
	f, err := locateOwn(ctx, c.Ceph.Reader, fs)
	if err != nil {
		return err
	}
	layoutErr := pools.Ensure(ctx, c.Ceph, f.spec)
	f.pools, err = pool.Find(ctx, c.Ceph.Reader, f.spec)
	if cmp.Or(layoutErr, err) == nil && f.entry == nil {
		if err = register(ctx, c.Ceph, f); err == nil {
			f, err = locateOwn(ctx, c.Ceph.Reader, fs)
		}
	}
	if err != nil || f.entry == nil {
		return cmp.Or(layoutErr, err, kit.Waiting("Creating", "Ceph is making the filesystem"))
	}
	user := pool.FileUser(fs.Name)
	// Side by side, so that the monitors commit them in one round.
	err = work.All(
		func() error { return c.Ceph.Do(ctx, corrections(f.entry, f.pools.DataPool)...) },
		func() error { return c.Keys.EnsureNodeKeys(ctx, user, nodeCaps(fs, f)) },
		func() error { return ensureServerKeys(ctx, c.Keys, f.servers(fs)) },
		func() error { return ensureRanks(ctx, c, f, fs.Spec.ActiveServers) },
		func() error { return c.Keys.EnsureCrashKey(ctx) },
		func() error { return ensureExportKey(ctx, c.Keys, fs, f) },
	)
	return errors.Join(layoutErr, cmp.Or(err, c.Keys.AwaitOldKey(ctx, user)))
}

// register enters a filesystem in Ceph's map. Pools that hold one are entered as such, or the first server would write
// a new root over it. Ceph's own check goes by statistics, which can be behind. Ceph also refuses pools that were a
// filesystem's before, even if no server ever wrote to them, so it is overruled for those that are still empty.
func register(ctx context.Context, c *client.Client, f filesystem) error {
	if err := pool.CheckActive(ctx, c.Reader, f.pools.MetaPool); err != nil {
		return err
	}
	var kept, empty bool
	if err := c.InPool(ctx, f.pools.Meta, func(_ *rados.Conn, io *rados.IOContext) error {
		_, err := io.Stat(rootInode)
		if kept = err == nil; !client.IsMissing(err) || lastName(f.pools.MetaPool) == "" {
			return client.IgnoreMissing(err)
		}
		empty = true
		return io.ListObjects(func(string) { empty = false })
	}); err != nil {
		return err
	}
	return c.Do(ctx, client.NewWrite("fs new", client.Arg("fs_name", f.name), client.Arg("metadata", f.pools.Meta),
		client.Arg("data", f.pools.Root), client.ArgIfSet("force", kept || empty), client.ArgIfSet("recover", kept)))
}

// corrections opens the filesystem to servers last, since one that was kept needs all of its pools first.
func corrections(entry *model.Filesystem, data *model.Pool) (writes []client.Write) {
	name, on := client.Arg("fs_name", entry.Map.Name), client.Arg("val", "true")
	if !slices.Contains(entry.Map.DataPools, data.ID) {
		writes = append(writes, client.NewWrite("fs add_data_pool", name, client.Arg("pool", data.Name)))
	}
	if !entry.Map.Flags.OwnStandbysOnly {
		writes = append(writes, client.NewWrite("fs set", name, client.Arg("var", "refuse_standby_for_another_fs"), on))
	}
	if !entry.Map.Flags.Joinable {
		writes = append(writes, client.NewWrite("fs set", name, client.Arg("var", "joinable"), on))
	}
	return writes
}

// Observe wraps driver.ErrNotFound until the filesystem is in Ceph's map.
func Observe(ctx context.Context, c cluster.View, pools *pool.Pools, fs *v1alpha1.Filesystem) (driver.DataState, error) {
	f, err := locateOwn(ctx, c.Ceph, fs)
	if err != nil || f.entry == nil {
		return driver.DataState{}, cmp.Or(err, driver.ErrNotFound)
	}
	state, err := pools.Observe(ctx, c.Ceph, f.spec)
	if err != nil {
		return state, err
	}
	if state.Names = []string{f.name}; f.pools.DataPool.ID != f.entry.Map.DataPools[0] {
		state.Names = append(state.Names, f.pools.Data)
	}
	if err := f.checkActive(); err != nil && state.Serving {
		state.Serving, state.Unusable = false, err
	}
	if state.Serving && c.Ceph.IsGuest() {
		state.Unusable = cmp.Or(state.Unusable, checkGuestRights(ctx, c.Ceph, f))
	} else if state.Serving {
		// Mounted volumes need no manager, so a missing one is left for the calls that do to report.
		var refusal *client.Refusal
		if _, err := client.NewRead[struct{}]("fs volume ls").ViaManager().Raw(ctx, c.Ceph); errors.As(err, &refusal) {
			state.Unusable = cmp.Or(state.Unusable, kit.Waiting("NoVolumesModule",
				"No claim can be made until the manager's module volumes has loaded; the cluster's health says if it cannot"))
		}
	}
	state.Access, err = c.Keys.NodeAccess(ctx, pool.FileUser(fs.Name))
	if err == nil && f.name != fs.Name {
		state.Access[access.FilesystemKey] = []byte(f.name)
	}
	return state, err
}

// checkActive says why no metadata server serves the filesystem, or returns nil.
func (f filesystem) checkActive() error {
	if f.entry == nil {
		return kit.Waiting("Inactive", "The filesystem %s is gone from Ceph's map, or not yet made", f.name)
	}
	if len(f.entry.Map.Damaged) > 0 {
		return kit.Stalled("Damaged", "Ceph has found the metadata of filesystem %s damaged, and serves nothing until "+
			"it is repaired. Its health detail says more", f.name)
	}
	for _, server := range f.entry.Map.Servers {
		if server.State == model.MDSActive {
			return nil
		}
	}
	return kit.Waiting("Inactive", "The filesystem %s is inactive until one of its metadata servers has taken over", f.name)
}

// Release takes even a retained filesystem out of Ceph's map, with its pools untouched: one without servers is a
// health error, and hangs the manager's calls for every other. One that Keelson did not make stays in the map.
func Release(ctx context.Context, c cluster.Handle, pools *pool.Pools, fs *v1alpha1.Filesystem) error {
	revoke := func() error {
		return work.Each(Entities(fs.Name), func(entity string) error { return c.Keys.Revoke(ctx, entity) })
	}
	if fs.Spec.Existing != "" && c.TakingOver {
		// The other operator's servers have the same names, and so the same keys.
		return c.Keys.RevokeNodeKeys(ctx, pool.FileUser(fs.Name))
	} else if fs.Spec.Existing != "" {
		return revoke()
	}
	f, err := locate(ctx, c.Ceph.Reader, fs)
	if err == nil && f.entry != nil {
		name, sure := client.Arg("fs_name", f.name), client.Arg("yes_i_really_mean_it", true)
		err = c.Ceph.Do(ctx, client.NewWrite("fs fail", name, sure), client.NewWrite("fs rm", name, sure))
	}
	if err != nil {
		return err
	}
	// The manager keeps its mounts of the old filesystem, and hangs for good when it comes to close them.
	// A server's key shows that the restart is still due.
	if _, err = c.Keys.Get(ctx, serverEntity(serverNames(fs.Name, 1)[0])); err == nil {
		err = c.Ceph.Do(ctx, client.NewWrite("mgr fail"))
	}
	if client.IgnoreMissing(err) != nil {
		return err
	}
	return errors.Join(revoke(), pools.Release(ctx, c.Ceph, pool.OfFilesystem(fs), fs.Spec.DeletionPolicy))
}
