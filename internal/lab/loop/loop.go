// Package loop attaches, finds and detaches loop devices.
package loop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Device is one attachment of a loop device. The kernel reuses numbers, but gives each
// attachment a sequence number that it never gives again.
type Device struct {
	Number   int
	Sequence uint64
}

// Name returns the kernel's name for the device.
func (d Device) Name() string { return "loop" + strconv.Itoa(d.Number) }

// Path returns the device's usual entry.
func (d Device) Path() string { return "/dev/" + d.Name() }

// Sys returns a path in the device's sysfs folder.
func (d Device) Sys(file string) string { return filepath.Join("/sys/block", d.Name(), file) }

// BackingFile returns the path of the device's file, in the mount namespace that attached it.
func (d Device) BackingFile() string {
	return strings.TrimSuffix(readLine(d.Sys("loop/backing_file")), " (deleted)")
}

// Attached reports whether this attachment still stands.
func (d Device) Attached() bool {
	now, ok := Find(d.Number)
	return ok && now == d
}

// Find returns the present attachment of a number.
func Find(number int) (Device, bool) {
	d := Device{Number: number}
	if _, err := os.Stat(d.Sys("loop")); err != nil {
		return Device{}, false
	}
	var err error
	d.Sequence, err = strconv.ParseUint(readLine(d.Sys("diskseq")), 10, 64)
	return d, err == nil
}

// List returns every attached loop device of the machine, without opening any.
func List() []Device {
	var devices []Device
	entries, _ := os.ReadDir("/sys/block")
	for _, entry := range entries {
		var number int
		if _, err := fmt.Sscanf(entry.Name(), "loop%d", &number); err != nil {
			continue
		}
		if d, ok := Find(number); ok {
			devices = append(devices, d)
		}
	}
	return devices
}

// Backing returns the filesystem and inode of the device's file. The kernel asks that
// filesystem, so on FUSE this blocks while the server is stopped and fails once it has gone.
func (d Device) Backing() (filesystem, inode uint64, err error) {
	err = d.withOpen(func(fd int) error {
		info, err := unix.IoctlLoopGetStatus64(fd)
		if err == nil {
			filesystem, inode = info.Device, info.Inode
		}
		return err
	})
	return filesystem, inode, err
}

// Break makes all further reads and writes fail, and leaves the file as it is.
func (d Device) Break() error {
	return d.withOpen(func(fd int) error {
		info, err := unix.IoctlLoopGetStatus64(fd)
		if err != nil {
			return err
		}
		// Less than a sector leaves no room at all. Read-only turns a writer's ENOSPC into EIO.
		info.Sizelimit = 1
		return errors.Join(unix.IoctlSetPointerInt(fd, unix.BLKROSET, 1), unix.IoctlLoopSetStatus64(fd, info))
	})
}

// Resize makes the device as large as its file is now.
func (d Device) Resize() error {
	return d.withOpen(func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) })
}

// DropCache discards the pages through which a holder could go on reading a broken device.
func (d Device) DropCache() error {
	return d.withOpen(func(fd int) error { return unix.IoctlSetInt(fd, unix.BLKFLSBUF, 0) })
}

// Detach ends the attachment when its last user closes it, and fails until then.
func (d Device) Detach() error {
	err := d.withOpen(func(fd int) error {
		// The flag would outlive the attachment.
		return errors.Join(unix.IoctlSetPointerInt(fd, unix.BLKROSET, 0), unix.IoctlSetInt(fd, unix.LOOP_CLR_FD, 0))
	})
	switch {
	case !d.Attached():
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%s is still in use", d.Path())
}

// withOpen checks the attachment once the device is open, when it can no longer change.
func (d Device) withOpen(do func(fd int) error) error {
	if !d.Attached() {
		return &os.PathError{Op: "open", Path: d.Path(), Err: unix.ENXIO}
	}
	return withFile(d.Path(), os.O_RDONLY, func(fd int) error {
		if !d.Attached() {
			return unix.ENXIO
		}
		return do(fd)
	})
}

func withFile(path string, flag int, do func(fd int) error) error {
	fd, err := unix.Open(path, flag|unix.O_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(do(fd), unix.Close(fd))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readLine(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSuffix(string(data), "\n")
}
