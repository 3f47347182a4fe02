package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/launch"
)

// MountFiles implements driver.FileClient.
func (Driver) MountFiles(ctx context.Context, m driver.Mount, target string, options []string) error {
	a, err := access.Decode(m.Access)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	root, inSnapshot, isSnapshot := strings.Cut(m.Context[access.ContextPath], snapshotsDir)
	mount := func(at string) error {
		if isKernel(m) {
			return mountKernel(m, a, root, at, options)
		}
		return mountFUSE(ctx, m, a, root, at, options)
	}
	// Either client would take its whole time limit to fail, and not say why.
	if err = client.Reach(ctx, a.Monitors); err == nil && isSnapshot {
		err = mountSnapshot(m, inSnapshot, target, mount)
	} else if err == nil {
		err = mount(target)
	}
	if err != nil {
		return fmt.Errorf("mounting %s on node %s: %w", m.Name, m.Node, err)
	}
	return nil
}

// mountKernel makes the system call itself, so that the key is in no program's arguments.
func mountKernel(m driver.Mount, a access.Access, root, target string, options []string) error {
	user, key, err := kernelLogin(a)
	if err != nil {
		return err
	}
	flags, rest := mounts.SplitOptions(options)
	monitors, mode := kernelMonitors(a)
	data := append([]string{
		"name=" + user, "secret=" + key, "mds_namespace=" + cmp.Or(a.Filesystem, m.Parent), mode, "mount_timeout=20",
		// A new mount must not share the client of one that was evicted.
		"noshare",
		// The check of the key's rights writes to the pool, and so would fail the first read in a full one.
		"nopoolperm",
	}, without(rest, fuseTuning)...)
	if err := unix.Mount(monitors+":"+root, target, "ceph", flags, strings.Join(data, ",")); err != nil {
		if refused := mounts.Refused("ceph", without(rest, fuseTuning)); len(refused) > 0 {
			return fmt.Errorf("this node's kernel does not know the mount option %s", strings.Join(refused, ", "))
		}
		return fmt.Errorf("the kernel refuses (its log says more): %w", err)
	}
	return noteKernelClient(m, a, target)
}

// fuseSettings keep ceph-fuse serving when it cannot run mount(8), whose image may be gone once the agent has
// been upgraded. Its check of the key's rights writes to the pool, and so would hang the first read in a full one.
const fuseSettings = `log_file = ""
client_acl_type = posix_acl
client_mount_timeout = 20
client_reconnect_stale = false
client_check_pool_perm = false
client_die_on_failed_dentry_invalidate = false
client_die_on_failed_remount = false
`

func mountFUSE(ctx context.Context, m driver.Mount, a access.Access, root, target string, options []string) error {
	conf, keyring := filepath.Join(m.Dir, "ceph.conf"), filepath.Join(m.Dir, "keyring")
	settings := fuseSettings
	if a.Encrypted {
		settings += "ms_client_mode = secure\nms_mon_client_mode = secure\n"
	}
	if err := errors.Join(
		os.WriteFile(conf, append(cephx.Conf(a.FSID, a.Monitors), settings...), 0o600),
		os.WriteFile(keyring, cephx.Keyring(cephx.Entry{Entity: "client." + a.User, Key: a.Key}), 0o600),
	); err != nil {
		return err
	}
	flags, _ := mounts.SplitOptions(options)
	args := []string{
		"-f", "--id", a.User, "--conf", conf, "--keyring", keyring, "--admin_socket", adminSocket(m),
		"--client_fs", cmp.Or(a.Filesystem, m.Parent), "-r", root, target,
	}
	if err := startClient(ctx, m, exec.Command("ceph-fuse", append(args, fuseArgs(options)...)...), target); err != nil {
		return err
	}
	return mounts.AddFlags(target, flags)
}

// CheckFiles implements driver.FileClient. The kernel's client cannot die; Evicted covers the loss of its session.
func (Driver) CheckFiles(m driver.Mount) error {
	if isKernel(m) {
		return nil
	}
	return detached.Check(m.Dir)
}

// ReleaseFiles implements driver.FileClient. ceph-fuse writes out its cache and ends when it is unmounted,
// and is not killed while it may still be doing so.
func (Driver) ReleaseFiles(ctx context.Context, m driver.Mount) error {
	if err := leaveAbove(m); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	return detached.Stop(ctx, m.Dir, 2*mountTimeout)
}

// Neither client is allowed to reconnect by itself after an eviction. It has lost its locks and its right to
// cache, and one that reconnects goes on without telling anybody. An evicted client fails every request instead.

func adminSocket(m driver.Mount) string { return filepath.Join(m.Dir, "admin.sock") }

// Evicted implements driver.EvictableClient.
func (Driver) Evicted(m driver.Mount, target string) bool {
	if isKernel(m) {
		// A client with a session answers from its cache. One without asks, and is rejected.
		err := unix.Stat(target, &unix.Stat_t{})
		return errors.Is(err, unix.EACCES) || errors.Is(err, unix.ESHUTDOWN)
	}
	// Asking through the mount could leave a thread that not even SIGKILL ends while the servers are down.
	const patience = 5 * time.Second
	status, err := client.Decode[struct{ Blocklisted bool }](launch.AskSocket(adminSocket(m), "status", patience))
	if err == nil && status.Blocklisted {
		return true
	}
	list, err := client.Decode[struct{ Sessions []fuseSession }](launch.AskSocket(adminSocket(m), "mds_sessions", patience))
	return err == nil && slices.ContainsFunc(list.Sessions, fuseSession.isLost)
}

type fuseSession struct{ State string }

// isLost reports whether a server has closed the session, and the client has not opened it again and never will.
func (s fuseSession) isLost() bool { return s.State == "stale" || s.State == "rejected" }

// AbortFiles implements driver.EvictableClient.
func (Driver) AbortFiles(ctx context.Context, m driver.Mount, target string) error {
	if !isKernel(m) {
		ctx, cancel := context.WithTimeout(ctx, mountTimeout)
		defer cancel()
		return detached.Stop(ctx, m.Dir, 0)
	}
	// MNT_FORCE shuts the client down for every mount of it, and drops its page cache.
	if err := unix.Unmount(target, unix.MNT_FORCE|unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
