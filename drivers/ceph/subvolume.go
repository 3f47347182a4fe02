package ceph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// subvolumes are the volumes of one Filesystem, which Ceph's manager keeps.
type subvolumes struct {
	*system
	cluster *driver.Cluster
	fs      *v1alpha1.Filesystem
	pools   filePools
}

// FileVolumes implements driver.File.
func (s *system) FileVolumes(c *driver.Cluster, fs *v1alpha1.Filesystem) driver.Volumes {
	return &subvolumes{system: s, cluster: c, fs: fs, pools: filePoolsOf(fs)}
}

// call sends a command about this filesystem to the manager. One sent while the filesystem is inactive
// would hang there, and hold up those for every other.
func (v *subvolumes) call(command link.Command) ([]byte, error) {
	if _, err := v.aim(v.cluster); err != nil {
		return nil, err
	}
	found, err := v.ownFilesystem(v.fs)
	if err == nil && found == nil {
		err = kit.Waiting("Inactive", "The filesystem %s is gone from Ceph's map, or not yet made", v.fs.Name)
	} else if err == nil {
		err = found.unusable()
	}
	if err != nil {
		return nil, err
	}
	command.Volume, command.Group = v.fs.Name, subvolumeGroup
	out, err := v.mgr(command)
	switch link.Errno(err) {
	case syscall.ENOENT:
		return nil, fmt.Errorf("%w: %v", driver.ErrNotFound, err)
	case syscall.EAGAIN:
		return nil, kit.Waiting(driver.ReasonCopying, "%v", err)
	}
	return out, err
}

func (v *subvolumes) run(command link.Command) error {
	_, err := v.call(command)
	return err
}

type subvolumeInfo struct {
	Path string `json:"path"`
	// Quota is a number, or the word "infinite".
	Quota json.RawMessage `json:"bytes_quota"`
	State string          `json:"state"`
}

// Get implements driver.Volumes.
func (v *subvolumes) Get(_ context.Context, name string) (driver.Volume, error) {
	info, err := link.Decode[subvolumeInfo](v.call(link.Command{Prefix: "fs subvolume info", Subvolume: name}))
	if err == nil && info.State == "snapshot-retained" {
		err = fmt.Errorf("subvolume %s: %w", name, driver.ErrNotFound)
	}
	size, _ := strconv.ParseInt(string(info.Quota), 10, 64)
	return driver.Volume{Size: size, Context: map[string]string{access.ContextPath: info.Path}}, err
}

// Expand implements driver.Volumes.
func (v *subvolumes) Expand(ctx context.Context, name string, size int64) (driver.Volume, error) {
	volume, err := v.Get(ctx, name)
	if err != nil || volume.Size >= size {
		return volume, err
	}
	volume.Size = size
	return volume, v.run(link.Command{Prefix: "fs subvolume resize", Subvolume: name, NewSize: strconv.FormatInt(size, 10)})
}

// Create implements driver.Volumes.
func (v *subvolumes) Create(ctx context.Context, request driver.VolumeRequest) (driver.Volume, error) {
	want := indexEntry{Claim: request.Claim, Created: time.Now().UTC()}
	if request.Source != nil {
		want.Source = request.Source.Name
	}
	have, err := v.entry(request.Name)
	switch {
	case err != nil:
	case have != nil && have.Source != want.Source:
		err = driver.ErrDiffers
	case have != nil && have.Finished:
		return v.Get(ctx, request.Name)
	case request.Source != nil:
		err = v.copyOf(ctx, *request.Source, request.Name, want)
	default:
		err = v.makeEmpty(request)
	}
	if err != nil {
		return driver.Volume{}, err
	}
	volume, err := v.Expand(ctx, request.Name, request.Size)
	if err != nil {
		return volume, err
	}
	want.Finished = true
	return volume, v.setEntry(request.Name, &want)
}

func (v *subvolumes) makeEmpty(request driver.VolumeRequest) error {
	create := link.Command{Prefix: "fs subvolume create", Subvolume: request.Name, Size: request.Size, Layout: v.pools.data.name}
	if err := v.run(create); !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	if err := v.run(link.Command{Prefix: "fs subvolumegroup create", Layout: v.pools.data.name}); err != nil {
		return err
	}
	return v.run(create)
}

// List implements driver.Volumes. A deleted subvolume stays listed for as long as it has snapshots.
func (v *subvolumes) List(context.Context) ([]string, error) {
	if _, err := v.aim(v.cluster); err != nil {
		return nil, err
	}
	if found, err := v.ownFilesystem(v.fs); err != nil || found == nil {
		// Without servers, the index still knows what a filesystem that was kept holds.
		return v.indexed()
	}
	entries, err := link.Decode[[]struct {
		Name string `json:"name"`
	}](v.call(link.Command{Prefix: "fs subvolume ls"}))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, ignoreMissing(err)
}

// Delete implements driver.Volumes.
func (v *subvolumes) Delete(ctx context.Context, name string) error {
	remove := link.Command{Prefix: "fs subvolume rm", Subvolume: name, Force: true, KeepSnapshots: true}
	err := v.run(remove)
	if kit.IsWaiting(err) && v.run(link.Command{Prefix: "fs clone cancel", Clone: name}) == nil {
		err = v.run(remove)
	}
	if ignoreMissing(err) != nil {
		return err
	}
	if err := v.DeleteSnapshot(ctx, name+sourceSuffix); err != nil {
		return err
	}
	return v.setEntry(name, nil)
}
