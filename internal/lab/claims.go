package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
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

// claim records that a node attached a loop device. Loop devices belong to no namespace,
// and once a node is dead the kernel can no longer say whose file one is on, so the lab
// finds out while the node lives.
type claim struct {
	loop.Device
	// Filesystem and Inode name the device's file. They are zero if it is on a FUSE
	// filesystem whose server hangs or has gone.
	Filesystem, Inode uint64
}

// watchLoops looks once at each device that is attached while the lab runs.
func (l *Lab) watchLoops() {
	seen := loop.List()
	for range time.Tick(100 * time.Millisecond) {
		now := loop.List()
		fresh := slices.DeleteFunc(slices.Clone(now), func(d loop.Device) bool { return slices.Contains(seen, d) })
		if len(fresh) > 0 {
			s, err := l.read()
			if err == nil {
				err = l.claimLoops(s, s.Nodes, fresh)
			}
			if err != nil {
				log.Print(err)
			}
		}
		seen = now
	}
}

// claimLoops records which of the devices those nodes attached.
func (l *Lab) claimLoops(s *state, nodes []*node, devices []loop.Device) (err error) {
	candidates := inspect(slices.DeleteFunc(devices, func(d loop.Device) bool {
		return slices.Contains(s.HostLoops, d) || slices.ContainsFunc(nodes, func(n *node) bool { return slices.Contains(n.Loops, d.Number) })
	}))
	if len(candidates) == 0 {
		return nil
	}
	for _, n := range nodes {
		// Read after the files were named: a loop device keeps its filesystem's number from being reused.
		mounts := privateMounts(s.nodeCgroup(n))
		for _, c := range candidates {
			if c.belongsTo(n, mounts) {
				err = errors.Join(err, folder.WriteJSON(l.nodeDir(n, "loops", fmt.Sprint(c.Name(), "-", c.Sequence)), c))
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

func (c claim) belongsTo(n *node, private []process.Mount) bool {
	if slices.ContainsFunc(private, func(m process.Mount) bool { return m.Device == c.Filesystem }) {
		return true
	}
	if !n.Init.Alive() {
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
	return hasEntry(n, c.Device) && unix.Stat(n.hostPath(file), &stat) == nil && stat.Dev == c.Filesystem && stat.Ino == c.Inode
}

func hasEntry(n *node, d loop.Device) (found bool) {
	number, err := loop.DeviceNumber(d.Sys(""))
	if err != nil {
		return false
	}
	_ = filepath.WalkDir(n.hostPath("/dev"), func(path string, entry fs.DirEntry, err error) error {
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
func (l *Lab) claims(n *node) []claim {
	var claims []claim
	records, _ := os.ReadDir(l.nodeDir(n, "loops"))
	for _, record := range records {
		var c claim
		if folder.ReadJSON(l.nodeDir(n, "loops", record.Name()), &c) == nil && c.Attached() {
			claims = append(claims, c)
		}
	}
	return claims
}

// releaseLoops detaches the devices of a node that is dead: its own, then its disks.
func (l *Lab) releaseLoops(n *node) error {
	var devices []loop.Device
	for _, c := range l.claims(n) {
		devices = append(devices, c.Device)
	}
	devices = append(devices, l.diskDevices(n)...)
	// One device may hold another, and the kernel finishes unmounting in the background.
	err := process.Await(context.Background(), stopLimit, func() (err error) {
		for _, d := range devices {
			err = errors.Join(err, d.Detach())
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, number := range n.Loops {
		err = errors.Join(err, process.Await(context.Background(), stopLimit, func() error {
			if _, taken := loop.Find(number); taken {
				return nil
			}
			return loop.Remove(number)
		}))
	}
	if err == nil {
		n.Loops = nil
	}
	return err
}
