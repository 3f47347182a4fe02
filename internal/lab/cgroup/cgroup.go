// Package cgroup nests the lab's control groups under its caller's, on v1 and v2.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/lab/process"
)

// Dir is a group's folder in one hierarchy.
type Dir struct {
	Path string
	// Controllers is the hierarchy's list on v1, such as "cpu,cpuacct", and empty on v2.
	Controllers string
}

// Group is one control group: a folder in each v1 hierarchy, or one folder on v2.
type Group []Dir

// Caller returns the group of this process.
func Caller() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := process.Mounts(os.Getpid())
	if err != nil {
		return nil, err
	}
	return locate(string(membership), mounts)
}

// locate takes a hybrid host as v1, because that is where its controllers are.
func locate(membership string, mounts []process.Mount) (Group, error) {
	var v1, v2 Group
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, path := fields[1], fields[2]
		first, _, _ := strings.Cut(controllers, ",")
		for _, mount := range mounts {
			// In a container, the mount may show only a subtree.
			relative, err := filepath.Rel(mount.Root, path)
			if err != nil || !filepath.IsLocal(relative) {
				continue
			}
			dir := Dir{filepath.Join(mount.Path, relative), controllers}
			if mount.Type == "cgroup" && slices.Contains(mount.Options, first) {
				v1 = append(v1, dir)
				break
			}
			if mount.Type == "cgroup2" && controllers == "" {
				if filepath.Base(dir.Path) == callersLeaf {
					dir.Path = filepath.Dir(dir.Path)
				}
				v2 = Group{dir}
				break
			}
		}
	}
	_, hasMemory := v1.dir("memory")
	_, hasFreezer := v1.dir("freezer")
	switch {
	case hasMemory && hasFreezer:
		return v1, nil
	case !hasMemory && v2 != nil:
		return v2, nil
	}
	return nil, errors.New("the lab needs cgroup v2, or v1 with the memory and freezer controllers")
}

// Unified reports whether the group is on v2.
func (g Group) Unified() bool { return len(g) == 1 && g[0].Controllers == "" }

// Child names a group beneath this one.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path = filepath.Join(child[i].Path, name)
	}
	return child
}

// Create makes the group, whose parent exists.
func (g Group) Create() error {
	for _, dir := range g {
		if err := os.Mkdir(dir.Path, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			return fmt.Errorf("the lab needs to make cgroups: %w", err)
		}
	}
	// A v1 cpuset starts with no processors and takes no process until it has some.
	if dir, ok := g.dir("cpuset"); ok {
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if err := write(dir, file, read(filepath.Dir(dir), file)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := write(dir.Path, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

func (g Group) dir(controller string) (string, bool) {
	for _, dir := range g {
		if slices.Contains(strings.Split(dir.Controllers, ","), controller) {
			return dir.Path, true
		}
	}
	return "", false
}

// read returns nothing for a group that has gone, as any may at any time.
func read(dir, file string) string {
	data, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(data))
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
