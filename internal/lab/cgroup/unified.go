package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// callersLeaf takes the processes of a v2 group while the lab is nested in it: only a
// group without processes can pass controllers to its children.
const callersLeaf = "keelson-lab-callers"

// The kubelet refuses to start without these.
var required = []string{"cpu", "cpuset", "memory", "pids"}

// CheckControllers reports what a kubelet nested in the group would lack.
func (g Group) CheckControllers() error {
	if !g.Unified() {
		return nil
	}
	available := strings.Fields(read(g[0].Path, "cgroup.controllers"))
	missing := slices.DeleteFunc(slices.Clone(required), func(c string) bool { return slices.Contains(available, c) })
	if len(missing) > 0 {
		return fmt.Errorf("this shell's cgroup lacks %s: run it as systemd-run --scope -p Delegate=yes keelson-lab up", strings.Join(missing, ", "))
	}
	return nil
}

// Delegate passes a v2 group's controllers to its children. Processes in the group move to
// a leaf of it, where the same limits hold.
func (g Group) Delegate() error {
	if !g.Unified() {
		return nil
	}
	dir := g[0].Path
	// The root is exempt from the rule, and is the only group with no type.
	isRoot := read(dir, "cgroup.type") == ""
	if isRoot && containsAll(read(dir, "cgroup.subtree_control"), required) {
		return nil
	}
	var err error
	// A process may fork between the move and the write.
	for range 10 {
		if !isRoot {
			if err := move(dir, filepath.Join(dir, callersLeaf)); err != nil {
				return err
			}
		}
		err = write(dir, "cgroup.subtree_control", signed("+", read(dir, "cgroup.controllers")))
		if !errors.Is(err, unix.EBUSY) {
			break
		}
	}
	return err
}

// Undelegate gives a v2 group its processes back, unless it has other children by now.
func (g Group) Undelegate() error {
	dir := g[0].Path
	leaf := filepath.Join(dir, callersLeaf)
	if !g.Unified() || !slices.Equal(tree(dir), []string{dir, leaf}) {
		return nil
	}
	if err := write(dir, "cgroup.subtree_control", signed("-", read(dir, "cgroup.subtree_control"))); err != nil {
		return err
	}
	var err error
	for range 10 {
		if err := move(leaf, dir); err != nil {
			return err
		}
		if err = unlessGone(os.Remove(leaf)); err == nil {
			break
		}
	}
	return err
}

// Leaf returns where a process goes that joins a delegated group.
func (g Group) Leaf() Group {
	if g.Unified() {
		return g.Child(callersLeaf)
	}
	return g
}

func move(from, to string) error {
	for pid := range strings.FieldsSeq(read(from, "cgroup.procs")) {
		if err := os.MkdirAll(to, 0o755); err != nil {
			return err
		}
		if err := write(to, "cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

func signed(sign, controllers string) string {
	var changes []string
	for controller := range strings.FieldsSeq(controllers) {
		changes = append(changes, sign+controller)
	}
	return strings.Join(changes, " ")
}

func containsAll(list string, wanted []string) bool {
	have := strings.Fields(list)
	return !slices.ContainsFunc(wanted, func(c string) bool { return !slices.Contains(have, c) })
}
