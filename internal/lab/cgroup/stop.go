package cgroup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/process"
)

// freezer is the folder through which the group is frozen and listed.
func (g Group) freezer() string {
	if dir, ok := g.dir("freezer"); ok {
		return dir
	}
	return g[0].Path
}

// Processes lists the group and all beneath it.
func (g Group) Processes() []int {
	var pids []int
	for _, dir := range tree(g.freezer()) {
		for field := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
			// A process outside the reader's PID namespace shows as 0, which kill takes as "my group".
			if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Freeze stops every process. One that waits in the kernel for a frozen FUSE server never
// counts as frozen, but cannot return to its program either, so the wait is short.
func (g Group) Freeze() error {
	dir := g.freezer()
	control, value, report, frozen := "freezer.state", "FROZEN", "freezer.state", "FROZEN"
	if g.Unified() {
		control, value, report, frozen = "cgroup.freeze", "1", "cgroup.events", "frozen 1"
	}
	if err := write(dir, control, value); err != nil {
		return unlessGone(err)
	}
	_ = process.Await(context.Background(), time.Second, func() error {
		if !strings.Contains(read(dir, report), frozen) {
			return unix.EBUSY
		}
		return nil
	})
	return nil
}

// Kill ends every process of a frozen group before any runs again.
func (g Group) Kill() error {
	if g.Unified() {
		return unlessGone(write(g[0].Path, "cgroup.kill", "1"))
	}
	var err error
	// A frozen process cannot end, so its PID cannot pass to another.
	for _, pid := range g.Processes() {
		if killErr := unix.Kill(pid, unix.SIGKILL); !errors.Is(killErr, unix.ESRCH) {
			err = errors.Join(err, killErr)
		}
	}
	// A paused container is frozen in its own right.
	for _, dir := range tree(g.freezer()) {
		err = errors.Join(err, unlessGone(write(dir, "freezer.state", "THAWED")))
	}
	return err
}

// Remove removes the group and all beneath it. It fails while any process has yet to end.
func (g Group) Remove() error {
	// The freezer goes last: it is how a later attempt finds the processes.
	dirs := slices.DeleteFunc(slices.Clone(g), func(d Dir) bool { return d.Path == g.freezer() })
	for _, top := range append(dirs, Dir{Path: g.freezer()}) {
		for _, dir := range slices.Backward(tree(top.Path)) {
			if err := unlessGone(unix.Rmdir(dir)); err != nil {
				return &os.PathError{Op: "remove cgroup", Path: dir, Err: err}
			}
		}
	}
	return nil
}

// tree lists a folder and those beneath it, parents first.
func tree(top string) []string {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
