package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ceph/go-ceph/rados"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
)

// devDir holds an entry for each mapped volume, which a node without udev would otherwise lack. The
// entry exists only while its device belongs to that volume.
const devDir = "/dev/keelson"

func devicePath(m driver.Mount) string { return filepath.Join(devDir, m.Name) }

// makeDevice makes path an entry for the device that the kernel calls name, such as rbd0.
func makeDevice(path, name string) error {
	var major, minor uint32
	if _, err := fmt.Sscanf(readAttribute("/sys/block/"+name, "dev"), "%d:%d", &major, &minor); err != nil {
		return fmt.Errorf("reading the number of the device %s: %w", name, err)
	}
	if err := errors.Join(os.MkdirAll(devDir, 0o755), removeIfThere(path)); err != nil {
		return err
	}
	return unix.Mknod(path, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor)))
}

// controlDevice sends the volume's device an ioctl that takes no argument.
func controlDevice(m driver.Mount, request uint) error {
	device, err := os.Open(devicePath(m))
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlSetInt(int(device.Fd()), request, 0), device.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func attachmentOf(m driver.Mount) writer.Attachment {
	return writer.Attachment{ID: m.Attachment, Node: m.Node}
}

// recordOf returns the record in which the volume has this node's attachment.
func recordOf(io *rados.IOContext, m driver.Mount) (writer.Image, error) {
	record, err := writer.Of(io, m.Name)
	if m.Shared {
		record = record.Seat(m.Node)
	}
	return record, err
}

// openPool opens the pool of a volume's header, in the volume's namespace.
func openPool(conn *rados.Conn, m driver.Mount) (*rados.IOContext, error) {
	io, err := conn.OpenIOContext(m.Context[access.ContextPool])
	if err == nil {
		io.SetNamespace(m.Context[access.ContextNamespace])
	}
	return io, err
}

func targetOf(a access.Access) client.Target {
	return client.Target{Monitors: a.Monitors, User: a.User, Key: a.Key}
}

// Map implements driver.BlockClient.
func (d Driver) Map(ctx context.Context, m driver.Mount) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	if usesKernelRBD(m) {
		if !m.Scratch && !m.Throttled {
			if err := mapKernel(ctx, m); !errors.Is(err, driver.ErrFull) {
				return devicePath(m), err
			}
		}
		if err := setMark(m, userspaceFile); err != nil {
			return "", err
		}
	}
	if m.Client == v1alpha1.KernelClient {
		// Attaching the loop device says what is missing.
		_ = mounts.Modprobe(ctx, "fuse", "loop")
	}
	return devicePath(m), d.mapUserspace(ctx, m)
}

// Refresh implements driver.BlockClient.
func (Driver) Refresh(_ context.Context, m driver.Mount) error {
	if usesKernelRBD(m) {
		return refreshKernel(m)
	}
	return refreshUserspace(m)
}

// CheckMap implements driver.BlockClient.
func (Driver) CheckMap(m driver.Mount) error {
	if usesKernelRBD(m) {
		return checkKernel(m)
	}
	return detached.Check(m.Dir)
}

// Unmap implements driver.BlockClient.
func (Driver) Unmap(ctx context.Context, m driver.Mount, force bool) error {
	if usesKernelRBD(m) {
		return unmapKernel(ctx, m, force)
	}
	if err := unmapUserspace(ctx, m, force); err != nil {
		return err
	}
	return errors.Join(clearMark(m, deferringFile), clearMark(m, userspaceFile))
}

// Empty files in a mount's folder, each of which says something by being there.
const (
	// deferringFile is made by the userspace client if it finds the pool full, and removed by the agent once
	// the filesystem is mounted.
	deferringFile = "deferring"
	// userspaceFile means that a node whose kernel has the rbd module uses the userspace client for this
	// volume. The kernel cannot map an image in a full pool, where it would wait to register its watch. Nor does it
	// have Mount.Scratch or limits of its own.
	userspaceFile = "userspace"
)

func hasMark(m driver.Mount, name string) bool {
	_, err := os.Stat(filepath.Join(m.Dir, name))
	return err == nil
}

func setMark(m driver.Mount, name string) error {
	return os.WriteFile(filepath.Join(m.Dir, name), nil, 0o600)
}

func clearMark(m driver.Mount, name string) error { return removeIfThere(filepath.Join(m.Dir, name)) }

// usesKernelRBD reports whether the kernel's client maps this block volume.
func usesKernelRBD(m driver.Mount) bool { return isKernel(m) && !hasMark(m, userspaceFile) }

// DefersWrites implements driver.WriteDeferrer.
func (Driver) DefersWrites(m driver.Mount) bool { return hasMark(m, deferringFile) }

// StopDeferring implements driver.WriteDeferrer.
func (Driver) StopDeferring(m driver.Mount) error { return clearMark(m, deferringFile) }
