package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/guest"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

// DiskSize is the size of every new disk. The file behind it is sparse.
const DiskSize = 10 << 30

// DiskPath returns the lasting path of a disk in its node.
func DiskPath(node, letter string) string { return "/dev/disk/by-id/lab-" + node + "-" + letter }

// DiskAdd gives a node a new, blank disk.
func (l *Lab) DiskAdd(ctx context.Context, name, letter string) error {
	return l.changeNode(ctx, name, func(s *state, n *node) error {
		return l.insertDisk(ctx, s, n, letter, func() error { return l.createDisk(n, letter) })
	})
}

func (l *Lab) insertDisk(ctx context.Context, s *state, n *node, letter string, provide func() error) error {
	if len(letter) != 1 || !strings.Contains(letters, letter) {
		return fmt.Errorf("a disk is named by one letter from a to z, not %q", letter)
	}
	if n.Disks[letter] != nil {
		return fmt.Errorf("%s already has a disk %s", n.name(), letter)
	}
	if err := provide(); err != nil || !n.Init.Alive() {
		return err
	}
	return errors.Join(l.plugDisks(s, n), syncDevices(ctx, n))
}

// DiskMove puts a pulled disk into another node, under a letter that is free there.
func (l *Lab) DiskMove(ctx context.Context, name, letter, toName, toLetter string) error {
	return l.changeDisk(ctx, name, letter, func(s *state, n *node, d *disk) error {
		to, err := s.node(toName)
		if err != nil {
			return err
		}
		if !d.Pulled {
			return fmt.Errorf("pull disk %s of %s first", letter, name)
		}
		return l.insertDisk(ctx, s, to, toLetter, func() error {
			// The old name stays, since it is how the lab finds the dead devices that still have the file open.
			if err := os.Link(l.nodeDir(n, "disks", letter), l.nodeDir(to, "disks", toLetter)); err != nil {
				return err
			}
			d.Moved, to.Disks[toLetter] = true, &disk{}
			return nil
		})
	})
}

// DiskPull takes a disk out of its node. Its bytes stay, and whoever holds it open gets errors.
func (l *Lab) DiskPull(ctx context.Context, name, letter string) error {
	return l.changeDisk(ctx, name, letter, func(_ *state, n *node, d *disk) error {
		if err := l.breakDisks(n, letter); err != nil {
			return err
		}
		// The dead device stays attached until the node is off: a privileged pod may
		// have an entry for it, which must never lead to another's disk.
		dead := d.Device
		if *d = (disk{Pulled: true}); !n.Init.Alive() || !dead.Attached() {
			return nil
		}
		return errors.Join(l.publishDisks(n), syncDevices(ctx, n), dead.DropCache())
	})
}

// DiskPush puts a pulled disk back, under a new kernel name.
func (l *Lab) DiskPush(ctx context.Context, name, letter string) error {
	return l.changeDisk(ctx, name, letter, func(s *state, n *node, d *disk) error {
		if d.Pulled = false; !n.Init.Alive() {
			return nil
		}
		return errors.Join(l.plugDisks(s, n), syncDevices(ctx, n))
	})
}

// DiskGrow enlarges a disk to a size in bytes, as a hypervisor or a SAN does: whoever holds it open is not disturbed.
func (l *Lab) DiskGrow(ctx context.Context, name, letter string, size int64) error {
	return l.changeDisk(ctx, name, letter, func(_ *state, n *node, d *disk) error {
		file := l.nodeDir(n, "disks", letter)
		info, err := os.Stat(file)
		switch {
		case err != nil:
			return err
		case size < info.Size():
			return fmt.Errorf("disk %s of %s has %d MiB, and cannot shrink to %d bytes", letter, name, info.Size()>>20, size)
		case size%512 != 0:
			return fmt.Errorf("%d bytes are no whole number of 512-byte sectors", size)
		}
		if err := os.Truncate(file, size); err != nil || !d.Device.Attached() {
			return err
		}
		for _, lower := range l.lowerDevices(n, letter) {
			if lower.Path() == d.Device.BackingFile() {
				err = lower.Resize()
			}
		}
		return errors.Join(err, d.Device.Resize())
	})
}

func (l *Lab) changeDisk(ctx context.Context, name, letter string, do func(*state, *node, *disk) error) error {
	return l.changeNode(ctx, name, func(s *state, n *node) error {
		if n.Disks[letter] == nil || n.Disks[letter].Moved {
			return fmt.Errorf("%s has no disk %q", name, letter)
		}
		return do(s, n, n.Disks[letter])
	})
}

func (l *Lab) createDisk(n *node, letter string) error {
	file, err := os.OpenFile(l.nodeDir(n, "disks", letter), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Truncate(DiskSize), file.Close()); err != nil {
		return err
	}
	n.Disks[letter] = &disk{}
	return nil
}

// plugDisks attaches each disk that is in and has no device. A disk is two loop devices, one
// on the other: when the lower breaks, the upper fails as real hardware does, with I/O
// errors and without a chance to write out its cache.
func (l *Lab) plugDisks(s *state, n *node) error {
	for _, letter := range slices.Sorted(maps.Keys(n.Disks)) {
		d := n.Disks[letter]
		if d.Pulled || d.Device.Attached() {
			continue
		}
		lower, err := l.attach(s, n, l.nodeDir(n, "disks", letter), false)
		if err != nil {
			return err
		}
		if d.Device, err = l.attach(s, n, lower.Path(), true); err != nil {
			return err
		}
	}
	return l.publishDisks(n)
}

func (l *Lab) attach(s *state, n *node, file string, partitions bool) (loop.Device, error) {
	number, err := loop.Add(s.NextLoop)
	if err != nil {
		return loop.Device{}, err
	}
	s.NextLoop, n.Loops = number+1, append(n.Loops, number)
	if err := l.save(s); err != nil {
		return loop.Device{}, err
	}
	return loop.Attach(number, file, loop.Options{DirectIO: true, SectorSize: 512, Partitions: partitions})
}

func (l *Lab) publishDisks(n *node) error {
	devices := map[string]loop.Device{}
	for letter, d := range n.Disks {
		if !d.Pulled {
			devices[filepath.Base(DiskPath(n.name(), letter))] = d.Device
		}
	}
	return folder.WriteJSON(filepath.Join(guest.Config{Dir: l.nodeDir(n)}.ConfigDir(), guest.DisksFile), devices)
}

// syncDevices spares the caller the wait for the node's own next look.
func syncDevices(ctx context.Context, n *node) error {
	if err := awaitRoot(ctx, n); err != nil {
		return err
	}
	return n.Init.Enter(unix.CLONE_NEWNS, guest.SyncDevices)
}

// awaitRoot guards every entry into a node: early in its boot, its root is still the host's.
func awaitRoot(ctx context.Context, n *node) error {
	return process.Await(ctx, startLimit, func() error {
		if !n.Init.Alive() {
			return fmt.Errorf("%s is off: %w", n.name(), os.ErrProcessDone)
		}
		if line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", n.Init.PID)); err != nil || !strings.HasSuffix(string(line), "\x00"+roleInit+"\x00") {
			return fmt.Errorf("%s is still booting", n.name())
		}
		return nil
	})
}

// lowerDevices finds the devices on the node's disk files, by a pattern for the letter.
func (l *Lab) lowerDevices(n *node, pattern string) []loop.Device {
	return slices.DeleteFunc(loop.List(), func(d loop.Device) bool {
		file := d.BackingFile()
		matches, _ := filepath.Match(pattern, filepath.Base(file))
		return !matches || filepath.Dir(file) != l.nodeDir(n, "disks") || !slices.Contains(n.Loops, d.Number)
	})
}

func (l *Lab) breakDisks(n *node, pattern string) (err error) {
	for _, d := range l.lowerDevices(n, pattern) {
		err = errors.Join(err, d.Break())
	}
	return err
}

// diskDevices returns the upper devices of the node's disks, pulled ones too, and then the lower.
func (l *Lab) diskDevices(n *node) []loop.Device {
	lower := l.lowerDevices(n, "*")
	upper := slices.DeleteFunc(loop.List(), func(d loop.Device) bool {
		return !slices.Contains(n.Loops, d.Number) || !slices.ContainsFunc(lower, func(under loop.Device) bool { return under.Path() == d.BackingFile() })
	})
	return append(upper, lower...)
}
