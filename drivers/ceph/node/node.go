// Package node is the agent's driver for Ceph.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Driver finds OSDs' devices and mounts Ceph's volumes.
type Driver struct {
	// BlockClient is the command that calls ServeImage.
	BlockClient []string
}

var (
	_ driver.NodeDriver      = Driver{}
	_ driver.BlockClient     = Driver{}
	_ driver.FileClient      = Driver{}
	_ driver.Diagnoser       = Driver{}
	_ driver.WriteDeferrer   = Driver{}
	_ driver.EvictableClient = Driver{}
	_ driver.Throttler       = Driver{}
	_ driver.IOCounter       = Driver{}
	_ driver.SnapshotOpener  = Driver{}
)

// Name implements driver.NodeDriver.
func (Driver) Name() string { return "ceph" }

// Identify implements driver.NodeDriver.
func (Driver) Identify(device io.ReaderAt, size int64) (*blockdev.Label, error) {
	return launch.Identify(device, size)
}

// FindDirectory implements driver.NodeDriver.
func (d Driver) FindDirectory(dir, cluster string) (*blockdev.Label, int64, error) {
	file, err := blockdev.Open(filepath.Join(launch.FolderIn(dir, cluster), launch.BlockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	label, err := blockdev.Identify(file, file.Size(), d.Identify)
	if err == nil && label == nil {
		err = fmt.Errorf("%s exists and has no label; it is left as it is", filepath.Join(launch.FolderIn("", cluster), launch.BlockFile))
	}
	return label, file.Size(), errors.Join(err, file.Close())
}

// ClaimDirectory implements driver.NodeDriver. The space is reserved at once: an OSD in a sparse file
// crashes when the filesystem under it fills up.
func (Driver) ClaimDirectory(dir string, size int64, label blockdev.Label) (err error) {
	if err := (model.Driver{}).CheckDirectory(size); err != nil {
		return err
	}
	claim, err := blockdev.EncodeClaim(label)
	if err != nil {
		return err
	}
	folder := launch.FolderIn(dir, label.Cluster)
	path, unfinished := filepath.Join(folder, launch.BlockFile), filepath.Join(folder, launch.BlockFile+".new")
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(unfinished, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			_ = os.Remove(unfinished)
		}
	}()
	if err := reserve(file, size); err != nil {
		return err
	}
	if _, err := file.WriteAt(claim, 0); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, unfinished, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE); err != nil {
		return err
	}
	return errors.Join(steward.Sync(folder), steward.Sync(dir))
}

// EraseDirectory implements driver.NodeDriver.
func (Driver) EraseDirectory(dir, cluster string) (err error) {
	folder := launch.FolderIn(dir, cluster)
	file, err := os.OpenFile(filepath.Join(folder, launch.BlockFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// BlueStore holds this lock for as long as it runs.
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("its OSD is still running: %w", err)
	}
	return errors.Join(os.Remove(file.Name()), os.Remove(folder))
}

// EraseState implements driver.NodeDriver. Whatever else lies in the folder is not Ceph's.
func (Driver) EraseState(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && monitorStore.MatchString(entry.Name()) {
			err = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

var monitorStore = regexp.MustCompile(`^(mon-[a-z]{1,3}|rebuilt-[0-9a-f]{16})(\.new)?(` + regexp.QuoteMeta(driver.SetAsideSuffix) + `)?$`)

func reserve(file *os.File, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &stat); err != nil {
		return err
	}
	if stat.Type == unix.TMPFS_MAGIC || stat.Type == unix.RAMFS_MAGIC {
		return errors.New("it lies in memory, and would be empty after a reboot")
	}
	if free := int64(stat.Bavail) * stat.Frsize; free < size {
		return fmt.Errorf("its filesystem has %s free, and %s are asked for",
			resource.NewQuantity(free>>20<<20, resource.BinarySI), resource.NewQuantity(size, resource.BinarySI))
	}
	if err := unix.Fallocate(int(file.Fd()), 0, 0, size); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return file.Truncate(size)
}

// mountTimeout leaves room for the cause to reach the pod within a minute.
const mountTimeout = 25 * time.Second

// Clients implements driver.NodeDriver.
func (d Driver) Clients(ctx context.Context) []v1alpha1.VolumeClient {
	choose := func(kind v1alpha1.VolumeKind, module, proof string) v1alpha1.VolumeClient {
		client := v1alpha1.VolumeClient{Driver: d.Name(), Kind: kind, Type: v1alpha1.KernelClient}
		if err := loadModule(ctx, module, proof); err != nil {
			client.Type, client.Message = v1alpha1.UserspaceClient, err.Error()
		}
		return client
	}
	files := choose(v1alpha1.FileVolume, "ceph", "/sys/module/ceph")
	return []v1alpha1.VolumeClient{choose(v1alpha1.BlockVolume, "rbd", rbdBus), requireFUSE(files)}
}

// requireFUSE withdraws the userspace client of an image without ceph-fuse, which Debian builds only for amd64.
func requireFUSE(client v1alpha1.VolumeClient) v1alpha1.VolumeClient {
	if _, err := exec.LookPath("ceph-fuse"); err != nil && client.Type == v1alpha1.UserspaceClient {
		client.Type = v1alpha1.NoClient
		client.Message += ", and Keelson's image for this architecture has no ceph-fuse. Give the node a kernel " +
			"with that module and restart its agent, or run the pod on another node"
	}
	return client
}

// loadModule makes sure that the path proof, which the module provides, exists. That is all that it judges by.
func loadModule(ctx context.Context, module, proof string) error {
	if release := kernelRelease(); !cephx.KernelSpeaksV2(release) {
		return fmt.Errorf("kernel %s is older than 5.11, and cannot speak the monitors' protocol", release)
	}
	if _, err := os.Stat(proof); err != nil {
		_ = mounts.Modprobe(ctx, module)
	}
	if _, err := os.Stat(proof); err != nil {
		return fmt.Errorf("the kernel has no module %s", module)
	}
	// Authentication needs these, and a node without its own modprobe cannot load them on demand. Those
	// that a kernel lacks are built in, or are for a type of key that it does not know.
	_ = mounts.Modprobe(ctx, "cbc", "gcm", "cts", "authenc", "krb5enc", "cmac")
	return nil
}

func kernelRelease() string {
	var name unix.Utsname
	// It fails only for a bad address.
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

// kernelLogin returns the user and key that this node's kernel can use.
func kernelLogin(a access.Access) (user, key string, err error) {
	switch {
	case cephx.KernelKnows(kernelRelease(), cephx.TypeOf(a.Key)):
		return a.User, a.Key, nil
	case a.OldKey == "":
		return "", "", errors.New("this node's kernel needs a key of the older type, which the operator has not issued yet")
	}
	return a.OldUser, a.OldKey, nil
}

// Login implements driver.NodeDriver.
func (Driver) Login(m driver.Mount) string {
	// A mount that cannot log in has no user.
	a, _ := access.Decode(m.Access)
	if isKernel(m) {
		a.User, _, _ = kernelLogin(a)
	}
	return a.User
}

// kernelMonitors returns the monitors as the kernel takes them, and the option that names their protocol.
func kernelMonitors(a access.Access) (monitors, mode string) {
	if monitors = strings.Join(a.Monitors, ","); strings.HasPrefix(monitors, cephx.Legacy) {
		return strings.ReplaceAll(monitors, cephx.Legacy, ""), "ms_mode=legacy"
	} else if a.Encrypted {
		return monitors, "ms_mode=secure"
	}
	return monitors, "ms_mode=prefer-crc"
}

// isKernel is false for a guest's key that this kernel cannot use, since no other will come.
func isKernel(m driver.Mount) bool {
	a, _ := access.Decode(m.Access)
	return m.Client == v1alpha1.KernelClient && (!a.Guest || cephx.KernelKnows(kernelRelease(), cephx.TypeOf(a.Key)))
}
