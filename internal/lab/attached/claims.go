// Package attached knows which of the host's loop devices and FUSE filesystems are a node's, so that a power cut
// ends those and no others. Neither belongs to a namespace, so neither goes when the node's processes do.
package attached

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

// Node is a node that shares the host's kernel.
type Node struct {
	Init   process.ID
	Cgroup cgroup.Group
	// Dir has a record of each claim.
	Dir string
	// Disks are the numbers of the loop devices that the lab itself has made for the node.
	Disks []int
}

// claim records that a node attached a loop device. Loop devices belong to no namespace,
// and once a node is dead the kernel can no longer say whose file one is on, so the lab
// finds out while the node lives.
type claim struct {
	loop.Device
	// Filesystem and Inode name the device's file. They are zero if it is on a FUSE
	// filesystem whose server hangs or has gone.
	Filesystem, Inode uint64
}

// Claim records which of the devices those nodes attached. It never opens one of the host's own.
func Claim(nodes []Node, devices, hostLoops []loop.Device) (err error) {
	candidates := inspect(slices.DeleteFunc(devices, func(d loop.Device) bool {
		return slices.Contains(hostLoops, d) || slices.ContainsFunc(nodes, func(n Node) bool { return slices.Contains(n.Disks, d.Number) })
	}))
	if len(candidates) == 0 {
		return nil
	}
	for _, n := range nodes {
		// Read after the files were named: a loop device keeps its filesystem's number from being reused.
		mounts := privateMounts(n.Cgroup)
		for _, c := range candidates {
			if c.belongsTo(n, mounts) {
				err = errors.Join(err, folder.WriteJSON(filepath.Join(n.Dir, fmt.Sprint(c.Name(), "-", c.Sequence)), c))
			}
		}
	}
	return err
}

// inspect names the devices' files, without waiting long on a FUSE server that hangs.
func inspect(devices []loop.Device) []claim {
	answers := make([]chan claim, len(devices))
	for i, d := range devices {
		answers[i] = make(chan claim, 1)
		go func() {
			filesystem, inode, _ := d.Backing()
			answers[i] <- claim{d, filesystem, inode}
		}()
	}
	limit, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	claims := make([]claim, len(devices))
	for i, answer := range answers {
		select {
		case claims[i] = <-answer:
		case <-limit.Done():
			claims[i] = claim{Device: devices[i]}
			if len(answer) > 0 {
				claims[i] = <-answer
			}
		}
	}
	return claims
}

func (c claim) belongsTo(n Node, private []process.Mount) bool {
	if slices.ContainsFunc(private, func(m process.Mount) bool { return m.Device == c.Filesystem }) {
		return true
	}
	if !n.hasOwnRoot() {
		return false
	}
	file := c.BackingFile()
	onFUSE := slices.ContainsFunc(private, func(m process.Mount) bool {
		relative, err := filepath.Rel(m.Path, file)
		return m.IsFUSE() && err == nil && filepath.IsLocal(relative)
	})
	if onFUSE {
		// Two nodes may use one path, so the node must also have the device.
		return c.Filesystem == 0 && hasEntry(n, c.Device)
	}
	// The node's /var/lib is on a filesystem of the host, so there only the inode tells.
	var stat unix.Stat_t
	return hasEntry(n, c.Device) && unix.Stat(n.Init.Path(file), &stat) == nil && stat.Dev == c.Filesystem && stat.Ino == c.Inode
}

// hasOwnRoot is false of a dead node, and early in a boot. The node then sees the host's files, and so other labs' disks.
func (n Node) hasOwnRoot() bool {
	own, ownErr := os.Stat(n.Init.Path("/dev"))
	host, hostErr := os.Stat("/dev")
	return n.Init.Alive() && ownErr == nil && hostErr == nil && !os.SameFile(own, host)
}

func hasEntry(n Node, d loop.Device) (found bool) {
	number, err := loop.DeviceNumber(d.Sys(""))
	if err != nil {
		return false
	}
	_ = filepath.WalkDir(n.Init.Path("/dev"), func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil && entry.Type() == fs.ModeDevice && unix.Lstat(path, &stat) == nil && stat.Rdev == number {
			found = true
		}
		return nil
	})
	return found
}

// privateMounts lists the filesystems that a node has, in any of its mount namespaces, and the host has not.
func privateMounts(group cgroup.Group) []process.Mount {
	mounts := process.MountsOf(group.Processes())
	host, err := process.Mounts(os.Getpid())
	if err != nil {
		return nil
	}
	return withoutDevices(mounts, host)
}

func withoutDevices(mounts, others []process.Mount) []process.Mount {
	return slices.DeleteFunc(mounts, func(m process.Mount) bool {
		return slices.ContainsFunc(others, func(other process.Mount) bool { return other.Device == m.Device })
	})
}

// claims returns the node's claims on devices that are still attached.
func (n Node) claims() []claim {
	var claims []claim
	records, _ := os.ReadDir(n.Dir)
	for _, record := range records {
		var c claim
		if folder.ReadJSON(filepath.Join(n.Dir, record.Name()), &c) == nil && c.Attached() {
			claims = append(claims, c)
		}
	}
	return claims
}

// Loops returns the devices that the node has attached, and that still are.
func (n Node) Loops() []loop.Device {
	var devices []loop.Device
	for _, c := range n.claims() {
		devices = append(devices, c.Device)
	}
	return devices
}
