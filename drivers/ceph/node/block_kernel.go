package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rados"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
)

// rbdBus is the rbd module's interface; see the kernel's Documentation/ABI/testing/sysfs-bus-rbd.
const rbdBus = "/sys/bus/rbd"

// withLock connects for as long as it takes to work on the volume's writer lock.
func withLock(ctx context.Context, m driver.Mount, work func(images.Pool, writer.Image) error) error {
	return withCluster(ctx, m, func(conn *rados.Conn) error {
		io, err := openPool(conn, m)
		if err != nil {
			return err
		}
		defer io.Destroy()
		lock, err := recordOf(io, m)
		if err != nil {
			return err
		}
		return work(images.Pool{Conn: conn, IO: io, Namespace: m.Context[access.ContextNamespace]}, lock)
	})
}

// mapKernel maps first and locks second, because the lock must name the kernel's client. Nobody knows of
// the device until both are done. It wraps driver.ErrFull, and maps nothing, if the pool is full.
func mapKernel(ctx context.Context, m driver.Mount) error {
	a, err := access.Decode(m.Access)
	if err != nil {
		return err
	}
	user, key, err := kernelLogin(a)
	if err != nil {
		return err
	}
	err = withLock(ctx, m, func(pool images.Pool, lock writer.Image) error {
		if err := checkRoom(pool.Conn, m); err != nil {
			return err
		}
		// The kernel must not be asked for a mapping on which it would hang.
		if err := pool.CheckForKernel(m.Name); err != nil {
			return err
		}
		// noshare gives the volume a client of its own, so that fencing it fences nothing else.
		monitors, mode := kernelMonitors(a)
		request := fmt.Sprintf("%s name=%s,secret=%s,%s,noshare,mount_timeout=15%s%s %s %s -",
			monitors, user, key, mode, sharingOption(m), namespaceOption(m), m.Context[access.ContextPool], m.Name)
		if err := writeBus("add", request); err != nil {
			return fmt.Errorf("the kernel refuses (its log says more): %w", err)
		}
		dir := findMapping(m)
		if dir == "" {
			return errors.New("the kernel has mapped the image, but does not list it")
		}
		if err := lock.Acquire(pool.Conn, attachmentOf(m), readAttribute(dir, "client_addr")); err != nil {
			return fmt.Errorf("becoming the volume's writer: %w", err)
		}
		if err := makeDevice(devicePath(m), "rbd"+filepath.Base(dir)); err != nil {
			return err
		}
		// This drops what udev may have read while an earlier writer was still unfenced.
		return controlDevice(m, unix.BLKFLSBUF)
	})
	if err != nil {
		return fmt.Errorf("mapping %s on node %s: %w", m.Name, m.Node, err)
	}
	return nil
}

// sharingOption takes a volume that nodes write together for a virtual machine's disk. Windows reads several blocks into
// one page, which fails the kernel's checksums unless it receives them into a buffer of its own.
func sharingOption(m driver.Mount) string {
	switch {
	case m.ReadOnly:
		return ",read_only"
	case m.Shared && cephx.KernelCanBounce(kernelRelease()):
		return ",rxbounce"
	}
	return ""
}

func namespaceOption(m driver.Mount) string {
	if namespace := m.Context[access.ContextNamespace]; namespace != "" {
		return ",_pool_ns=" + namespace
	}
	return ""
}

// writeBus gives a request to the module. Its errors never quote the request, which may hold a key.
func writeBus(verb, request string) error {
	path := filepath.Join(rbdBus, verb+"_single_major")
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(rbdBus, verb)
	}
	return os.WriteFile(path, []byte(request), 0o200)
}

func readAttribute(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// findMapping returns the sysfs folder of the volume's mapping, or nothing. One that an administrator has
// made with another key is not it.
func findMapping(m driver.Mount) string {
	// The pattern is valid.
	dirs, _ := filepath.Glob(rbdBus + "/devices/*")
	// Only Keelson maps the images in a guest's namespace.
	own := cmp.Or(namespaceOption(m), " name=keelson.pool.")
	for _, dir := range dirs {
		if readAttribute(dir, "name") == m.Name && readAttribute(dir, "pool") == m.Context[access.ContextPool] &&
			strings.Contains(readAttribute(dir, "config_info"), own) {
			return dir
		}
	}
	return ""
}

func checkKernel(m driver.Mount) error {
	if findMapping(m) == "" {
		return errors.New("the kernel no longer has it mapped")
	}
	return nil
}

func refreshKernel(m driver.Mount) error {
	if err := checkKernel(m); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(findMapping(m), "refresh"), []byte("1"), 0o200)
}

func unmapKernel(ctx context.Context, m driver.Mount, force bool) error {
	dir := findMapping(m)
	if dir == "" {
		return removeIfThere(devicePath(m))
	}
	request := filepath.Base(dir)
	if force {
		request += " force"
	}
	err := writeBus("remove", request)
	// udev opens a device for a moment after each change.
	for attempt := 0; errors.Is(err, unix.EBUSY) && attempt < 20; attempt++ {
		time.Sleep(100 * time.Millisecond)
		err = writeBus("remove", request)
	}
	if err != nil {
		return fmt.Errorf("the kernel does not unmap the volume: %w", err)
	}
	if !force {
		// If this fails, the lock stays and detaching fences a client that is already gone, which does no harm.
		_ = withLock(ctx, m, func(_ images.Pool, lock writer.Image) error { return lock.Release(attachmentOf(m)) })
	}
	return removeIfThere(devicePath(m))
}
