package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// At returns the group as a process sees it whose cgroup namespace starts there and who
// has called Mount on root.
func (g Group) At(root string) Group {
	seen := make(Group, len(g))
	for i, dir := range g {
		seen[i] = Dir{filepath.Join(root, strings.TrimPrefix(dir.Controllers, "name=")), dir.Controllers}
	}
	return seen
}

// Mount mounts the group's hierarchies in the usual layout. The caller is in a cgroup
// namespace, so nothing above its own group shows.
func (g Group) Mount(root string) error {
	if g.Unified() {
		return os.NewSyscallError("mount cgroup2", unix.Mount("cgroup2", root, "cgroup2", 0, ""))
	}
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755"); err != nil {
		return os.NewSyscallError("mount "+root, err)
	}
	for _, dir := range g.At(root) {
		options := dir.Controllers
		if strings.HasPrefix(options, "name=") {
			options = "none," + options
		}
		err := errors.Join(os.Mkdir(dir.Path, 0o755), os.NewSyscallError("mount "+dir.Path, unix.Mount("cgroup", dir.Path, "cgroup", 0, options)))
		if controllers := strings.Split(dir.Controllers, ","); len(controllers) > 1 {
			for _, controller := range controllers {
				err = errors.Join(err, os.Symlink(filepath.Base(dir.Path), filepath.Join(root, controller)))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
