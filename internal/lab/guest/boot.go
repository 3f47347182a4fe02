package guest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/folder"
)

// Boot builds the node's filesystem and replaces this process with init, run as
// "Program initArg". The caller is first in new namespaces and is in the node's cgroup.
func Boot(hostConfigDir, initArg string) error {
	var c Config
	if err := folder.ReadJSON(filepath.Join(hostConfigDir, configFile), &c); err != nil {
		return err
	}
	// The cgroup namespace is this thread's alone until the exec.
	runtime.LockOSThread()
	unix.Umask(0)
	root := filepath.Join(c.Dir, "root")
	for _, step := range []func(root string) error{isolate, c.mountRoot, c.mountKernel, mountDev, maskSysctls, c.writeEtc, pivot} {
		if err := step(root); err != nil {
			return err
		}
	}
	unix.Umask(0o022)
	if err := errors.Join(unix.Sethostname([]byte(c.Name)), c.Cgroup.At(cgroupDir).Delegate()); err != nil {
		return err
	}
	return unix.Exec(Program, []string{Program, initArg}, Environment)
}

func isolate(string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("make mounts private", err)
	}
	return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWCGROUP))
}

func (c Config) mountRoot(root string) error {
	// A volatile overlay does not sync the host's whole filesystem when it goes, and
	// marks its work folder so that it cannot be used twice.
	if err := errors.Join(os.Chdir(c.Dir), os.RemoveAll("work"), os.RemoveAll("lower")); err != nil {
		return err
	}
	// Relative names keep the host's paths, which may hold commas, out of the options.
	err := errors.Join(os.Symlink(c.Root, "lower"), os.Mkdir("work", 0o755), os.MkdirAll("upper", 0o755),
		mount("overlay", root, "lowerdir=lower,upperdir=upper,workdir=work,volatile"))
	if err != nil {
		return err
	}
	return errors.Join(
		// Containers' overlays cannot sit on an overlay, nor can direct I/O count on one.
		bind(filepath.Join(c.Dir, "lib"), root+"/var/lib", 0),
		bind(filepath.Join(c.Dir, "log"), root+"/var/log", 0),
		bind(filepath.Join(c.Dir, "srv"), root+"/srv", 0),
		bind(c.ConfigDir(), root+configDir, unix.MS_RDONLY),
		bind(c.Shared, root+sharedDir, unix.MS_RDONLY),
		bind(c.Store, root+StoreDir, unix.MS_RDONLY),
		bind(c.Kubernetes, root+kubernetesDir, unix.MS_RDONLY),
	)
}

func (c Config) mountKernel(root string) error {
	return errors.Join(
		mount("proc", root+"/proc", ""),
		mount("sysfs", root+"/sys", ""),
		c.Cgroup.Mount(root+cgroupDir),
		mount("tmpfs", root+"/run", "mode=755"),
		os.Mkdir(root+"/run/lock", os.ModeSticky|0o777),
		os.MkdirAll(root+attachedDir, 0o755),
		os.WriteFile(root+"/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
	)
}

// mountDev makes a private /dev, so that the node and its privileged pods get no disk of the host.
func mountDev(root string) error {
	dev := root + "/dev/"
	if err := mount("tmpfs", dev, "mode=755"); err != nil {
		return err
	}
	err := errors.Join(
		mount("devpts", dev+"pts", "newinstance,ptmxmode=666"),
		mount("tmpfs", dev+"shm", ""),
		os.MkdirAll(root+linkDir, 0o755),
	)
	for _, d := range []struct {
		name               string
		major, minor, mode uint32
	}{
		{"null", 1, 3, 0o666}, {"zero", 1, 5, 0o666}, {"full", 1, 7, 0o666}, {"random", 1, 8, 0o666}, {"urandom", 1, 9, 0o666},
		{"kmsg", 1, 11, 0o600}, {"tty", 5, 0, 0o666}, {"fuse", 10, 229, 0o666}, {"loop-control", 10, 237, 0o600},
	} {
		err = errors.Join(err, os.NewSyscallError("mknod "+d.name, unix.Mknod(dev+d.name, unix.S_IFCHR|d.mode, int(unix.Mkdev(d.major, d.minor)))))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		err = errors.Join(err, os.Symlink(target, dev+name))
	}
	return err
}

// maskSysctls covers the host-wide values that the kubelet sets with files that already hold them.
func maskSysctls(root string) error {
	for name, value := range map[string]string{
		"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
		"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
	} {
		mask := filepath.Join(root, runDir, strings.ReplaceAll(name, "/", "."))
		if err := os.WriteFile(mask, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(mask, root+"/proc/sys/"+name, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return os.NewSyscallError("mask "+name, err)
		}
	}
	return nil
}

func (c Config) writeEtc(root string) error {
	err := errors.Join(
		os.MkdirAll(root+"/etc/cni/net.d", 0o755),
		link(configDir+"/10-lab.conflist", root+"/etc/cni/net.d/10-lab.conflist"),
		link(Program, root+"/usr/local/sbin/losetup"),
	)
	files := map[string]string{
		"hostname":    c.Name + "\n",
		"hosts":       fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", c.Address, c.Name),
		"resolv.conf": "",
	}
	if id, _ := os.ReadFile(root + "/etc/machine-id"); len(id) == 0 {
		files["machine-id"] = fmt.Sprintf("%x\n", rand.Text()[:16])
	}
	for name, content := range files {
		// Replacing does not follow a link, which here would lead into the host.
		path := filepath.Join(root, "etc", name)
		err = errors.Join(err, os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644))
	}
	return err
}

func pivot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(
		os.NewSyscallError("unmount the host's root", unix.Unmount(".", unix.MNT_DETACH)),
		os.Chdir("/"),
		// Bidirectional volume mounts need it.
		os.NewSyscallError("share mounts", unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")),
	)
}

func mount(kind, target, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+kind+" on "+target, unix.Mount(kind, target, kind, 0, options))
}

// bind sets the flags afresh, which also drops a nodev or nosuid of the host's mount.
func bind(source, target string, flags uintptr) error {
	if err := errors.Join(os.MkdirAll(source, 0o755), os.MkdirAll(target, 0o755)); err != nil {
		return err
	}
	err := unix.Mount(source, target, "", unix.MS_BIND, "")
	if err == nil {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, "")
	}
	return os.NewSyscallError("bind "+source, err)
}

func link(target, path string) error {
	if now, _ := os.Readlink(path); now == target {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Symlink(target, path)
}
