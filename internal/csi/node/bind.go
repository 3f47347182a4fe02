package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	mount "k8s.io/mount-utils"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/mounts"
)

// guardSource names an empty, read-only filesystem that lies under a pod's mount if that may have to be
// replaced. A container that starts between the two mounts gets the guard, and not a folder on the node's
// root disk into which it could write.
const guardSource = "keelson-guard"

// mountsOn counts the guards and the other mounts on a path.
func mountsOn(path string) (guards, others int, err error) {
	found, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	for _, m := range found {
		if m.Source == guardSource {
			guards++
		}
	}
	return guards, len(found) - guards, err
}

// bind gives a pod's path the staged volume, unless it has it.
func (v *volume) bind(target string, readOnly bool) error {
	guards, others, err := mountsOn(target)
	if others > 0 || err != nil {
		return err
	}
	source, err := v.Staging, os.MkdirAll(filepath.Dir(target), 0o750)
	if err == nil && v.Raw {
		source, err = v.Device, os.WriteFile(target, nil, 0o600)
	} else if err == nil {
		err = os.MkdirAll(target, 0o750)
	}
	if err != nil {
		return err
	}
	if _, evictable := v.files.(driver.EvictableClient); evictable && guards == 0 {
		if err := unix.Mount(guardSource, target, "tmpfs", unix.MS_RDONLY, "size=4k,mode=0"); err != nil {
			return fmt.Errorf("mounting a guard on %s: %w", target, err)
		}
	}
	options := []string{"bind"}
	if readOnly {
		options = append(options, "ro")
	}
	if err := mount.NewWithoutSystemd("").Mount(source, target, "", options); err != nil {
		// Making a bind mount read-only is a second step, and the first must not stand alone.
		return errors.Join(err, unbind(target))
	}
	return nil
}

// unbind detaches the volume from a pod's path, and leaves any guard.
func unbind(target string) error {
	guards, others, err := mountsOn(target)
	if err == nil && guards == 0 {
		return mounts.Unmount(target, true)
	}
	for ; err == nil && others > 0; others-- {
		err = unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	if err != nil {
		return fmt.Errorf("unmounting %s: %w", target, err)
	}
	return nil
}

// rebind replaces a mount whose client has ended.
func (v *volume) rebind(target string, readOnly bool) error {
	if err := unbind(target); err != nil {
		return err
	}
	return v.bind(target, readOnly)
}
