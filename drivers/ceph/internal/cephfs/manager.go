package cephfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/ceph/go-ceph/cephfs/admin"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

// manager is the manager's module volumes, and the filesystem that it is asked about.
type manager struct {
	*admin.FSAdmin
	filesystem
	// group holds the subvolumes, and prefix starts their names in Ceph.
	group, prefix string
}

// groupOf and nameOf say where Ceph has a subvolume. One in another group is known as NAME@GROUP.
func (m manager) groupOf(subvolume string) string {
	_, other, _ := strings.Cut(subvolume, "@")
	return cmp.Or(other, m.group)
}

func (m manager) nameOf(subvolume string) string {
	name, _, _ := strings.Cut(subvolume, "@")
	return m.prefix + name
}

// call sends nothing while the filesystem is inactive. A command would then hang in the manager, and hold up those
// for every other filesystem.
func (v *Volumes) call(ctx context.Context, do func(manager) error) error {
	f, err := locateOwn(ctx, v.ceph.Reader, v.fs)
	if err = cmp.Or(err, f.checkActive()); err != nil {
		return err
	}
	conn := client.Admin{Context: ctx, Client: v.ceph, Reads: []string{"fs subvolume info", "fs subvolume ls", "fs subvolumegroup ls"}}
	err = do(manager{admin.NewFromConn(conn), f, cmp.Or(v.ceph.Scope(), group), prefixOf(v.ceph.Scope())})
	switch client.Errno(err) {
	case syscall.ENOENT:
		return fmt.Errorf("%w: %v", driver.ErrNotFound, err)
	case syscall.EAGAIN:
		return kit.Waiting(driver.ReasonCopying, "%v", err)
	}
	return err
}

func (v *Volumes) describe(ctx context.Context, subvolume string) (driver.Volume, error) {
	var info *admin.SubVolumeInfo
	if err := v.call(ctx, func(m manager) (err error) {
		info, err = m.SubVolumeInfo(m.name, m.groupOf(subvolume), m.nameOf(subvolume))
		return err
	}); err != nil {
		return driver.Volume{}, err
	}
	if info.State == admin.StateSnapRetained {
		return driver.Volume{}, fmt.Errorf("subvolume %s: %w", subvolume, driver.ErrNotFound)
	}
	// A subvolume without a quota has the size zero.
	size, _ := info.BytesQuota.(admin.ByteCount)
	return driver.Volume{Size: int64(size), Context: map[string]string{access.ContextPath: info.Path}}, nil
}

func (v *Volumes) grow(ctx context.Context, subvolume string, size int64) (driver.Volume, error) {
	volume, err := v.describe(ctx, subvolume)
	if err != nil || volume.Size >= size {
		return volume, err
	}
	volume.Size = size
	return volume, v.call(ctx, func(m manager) error {
		_, err := m.ResizeSubVolume(m.name, m.groupOf(subvolume), m.nameOf(subvolume), admin.ByteCount(size), false)
		return err
	})
}

// createEmpty also makes the group, for a filesystem's first subvolume.
func (v *Volumes) createEmpty(ctx context.Context, subvolume string, size int64) error {
	create := func(m manager) error {
		return m.CreateSubVolume(m.name, m.groupOf(subvolume), m.nameOf(subvolume), &admin.SubVolumeOptions{
			Size: admin.ByteCount(size), PoolLayout: m.pools.Data, NamespaceIsolated: v.ceph.IsGuest(),
		})
	}
	if err := v.call(ctx, create); !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	if err := v.call(ctx, func(m manager) error {
		return m.CreateSubVolumeGroup(m.name, m.group, &admin.SubVolumeGroupOptions{PoolLayout: m.pools.Data})
	}); err != nil {
		return err
	}
	return v.call(ctx, create)
}

// remove leaves the subvolume's snapshots whole. The manager erases the files in the background.
func (v *Volumes) remove(ctx context.Context, subvolume string) error {
	return client.IgnoreMissing(v.call(ctx, func(m manager) error {
		return m.RemoveSubVolumeWithFlags(m.name, m.groupOf(subvolume), m.nameOf(subvolume), admin.SubVolRmFlags{Force: true, RetainSnapshots: true})
	}))
}
