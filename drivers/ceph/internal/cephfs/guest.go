package cephfs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

// A guest has a subvolume group of its own, and its index lies in its own namespace of the metadata pool. The files'
// contents would still be open to anybody who may write to the data pool. So each of a guest's subvolumes has a RADOS
// namespace too, which Ceph names after it, and their names start with the guest's scope.

// prefixOf starts the names of a guest's subvolumes. It is empty if the scope is.
func prefixOf(scope string) string {
	if scope == "" {
		return ""
	}
	return scope + "_"
}

// GuestCaps reach a guest's part of a Filesystem, and nothing else.
func GuestCaps(ctx context.Context, r *client.Reader, fs *v1alpha1.Filesystem, scope string) (cephx.Caps, error) {
	f, err := locateOwn(ctx, r, fs)
	// The manager takes the names for parts of a path.
	inGroup := fmt.Sprintf("with vol_name=%s group_name=%s", f.name, scope)
	named := inGroup + " sub_name regex '^keelson[-_.a-z0-9]+$'"
	commands := []string{"'fs subvolumegroup create' " + inGroup, "'fs subvolume ls' " + inGroup}
	for _, verb := range []string{"create", "info", "resize", "rm"} {
		commands = append(commands, "'fs subvolume "+verb+"' "+named)
	}
	for _, verb := range []string{"create", "rm"} {
		commands = append(commands, "'fs subvolume snapshot "+verb+"' "+named+" snap_name regex '^[a-z][-.a-z0-9]+$'")
	}
	caps := Caps("rw", f.name, "/volumes/"+scope)
	caps.Mgr = "allow command " + strings.Join(commands, ", allow command ")
	// Ceph names a subvolume's namespace fsvolumens_SUBVOLUME, or in later releases fsvolumens__GROUP_SUBVOLUME.
	caps.OSD = fmt.Sprintf("allow rw pool=%s namespace=%s, allow rw pool=%[3]s namespace=fsvolumens_%[4]s*, "+
		"allow rw pool=%[3]s namespace=fsvolumens__%[4]s*", f.pools.Meta, scope, f.pools.Data, prefixOf(scope))
	return caps, err
}

// RefuseServers is for a Filesystem whose servers something else runs.
func RefuseServers(fs *v1alpha1.Filesystem) error {
	if fs.Spec.NFS == nil && fs.Spec.ActiveServers <= 1 {
		return nil
	}
	return kit.Stalled("NotOffered", "Keelson runs no servers for an external Ceph. Take out spec.nfs and spec.activeServers")
}

// checkGuestRights says what a guest's key lacks for making volumes.
func checkGuestRights(ctx context.Context, r *client.Reader, f filesystem) error {
	lacks := func(err error, what string) error {
		if client.IsDenied(err) {
			return kit.Stalled("NotAllowed", "The key cannot make volumes in the filesystem %s. It needs %s", f.name, what)
		}
		return nil
	}
	list := client.NewRead[struct{}]("fs subvolume ls", client.Arg("vol_name", f.name), client.Arg("group_name", r.Scope()))
	_, listErr := list.ViaManager().Raw(ctx, r)
	indexErr := r.InPool(ctx, f.pools.Meta, func(_ *rados.Conn, io *rados.IOContext) error {
		_, err := io.Stat(indexObject)
		return err
	})
	return cmp.Or(lacks(listErr, "the manager capability: allow rw"),
		lacks(indexErr, fmt.Sprintf("the OSD capability: allow rw pool=%s namespace=%s", f.pools.Meta, r.Scope())))
}

// guestsSubvolumes names those of all other groups, as GROUP/SUBVOLUME.
func guestsSubvolumes(m manager) (all []string, _ error) {
	groups, err := m.ListSubVolumeGroups(m.name)
	for _, other := range groups {
		if other == m.group || err != nil {
			continue
		}
		var names []string
		names, err = m.ListSubVolumes(m.name, other)
		for _, name := range names {
			all = append(all, other+"/"+name)
		}
	}
	return all, err
}
