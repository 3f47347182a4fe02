package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Guest is what QEMU boots to run Keelson's agent on one of Debian's kernels.
type Guest struct {
	Kernel string
	// Root is an initramfs of the base of Keelson's image and the kernel's modules. It has no /init.
	Root string
}

// guestModules leaves out the hardware that the guest lacks, which is most of a kernel's size.
var guestModules = regexp.MustCompile(`^(arch|crypto|lib|security|fs|net|drivers/(block|virtio|net/(virtio_net|net_failover)))`)

// Guest builds a guest with the kernel of a Debian suite.
func (b Builder) Guest(ctx context.Context, suite string) (Guest, error) {
	base := catalog[slices.IndexFunc(catalog, func(r recipe) bool { return r.name == keelsonBase })]
	kernel := recipe{"kernel-" + suite, suite, "extract", []string{"linux-image-amd64"}}
	dir, err := b.Cache.Cached(ctx, key("guest-"+suite, base.key(), kernel.key(), guestModules), func(dir string) error {
		l, err := b.debianLayer(ctx, base)
		if err != nil {
			return err
		}
		root, unpacked := filepath.Join(dir, "root"), filepath.Join(dir, "unpacked")
		if err := errors.Join(b.bootstrap(ctx, kernel, dir, "unpacked"), os.Mkdir(root, 0o755)); err != nil {
			return err
		}
		if err := run(exec.CommandContext(ctx, "tar", "-xf", l.path, "-C", root)); err != nil {
			return err
		}
		release, err := takeKernel(unpacked, root, filepath.Join(dir, "kernel"))
		if err != nil {
			return err
		}
		if err := run(exec.CommandContext(ctx, "depmod", "-b", root, release)); err != nil {
			return err
		}
		return errors.Join(WriteInitramfs(ctx, root, filepath.Join(dir, "root.cpio")), os.RemoveAll(root), os.RemoveAll(unpacked))
	})
	return Guest{Kernel: filepath.Join(dir, "kernel"), Root: filepath.Join(dir, "root.cpio")}, err
}

// takeKernel moves the kernel to its own file and its modules into root.
func takeKernel(unpacked, root, kernel string) (release string, err error) {
	// The patterns are valid.
	folders, _ := filepath.Glob(filepath.Join(unpacked, "usr/lib/modules/*"))
	if len(folders) != 1 {
		return "", fmt.Errorf("the package holds %d kernels", len(folders))
	}
	release = filepath.Base(folders[0])
	images, _ := filepath.Glob(filepath.Join(folders[0], "vmlinuz*"))
	if err := os.Rename(append(images, filepath.Join(unpacked, "boot", "vmlinuz-"+release))[0], kernel); err != nil {
		return "", err
	}
	modules := filepath.Join(root, "usr/lib/modules", release)
	if err := errors.Join(os.MkdirAll(filepath.Dir(modules), 0o755), os.Rename(folders[0], modules)); err != nil {
		return "", err
	}
	return release, filepath.WalkDir(filepath.Join(modules, "kernel"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || guestModules.MatchString(strings.TrimPrefix(path, modules+"/kernel/")) {
			return err
		}
		return os.Remove(path)
	})
}

// WriteInitramfs packs a folder. The kernel unpacks several that follow each other in one file.
func WriteInitramfs(ctx context.Context, dir, path string) error {
	var names bytes.Buffer
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		names.WriteString(name + "\x00")
		return err
	}); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "cpio", "--create", "--null", "--format=newc", "--file", path)
	cmd.Dir, cmd.Stdin = dir, &names
	return run(cmd)
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Args[0], err, bytes.TrimSpace(out))
	}
	return nil
}
