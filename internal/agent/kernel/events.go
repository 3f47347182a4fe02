// Package kernel listens for the signs that a node's block devices may have changed, so that nobody has to poll them.
package kernel

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Events are those of three sources:
//
//   - The kernel announces each block device that comes, goes or changes its size.
//   - A device file or a link in /dev is made or removed, or a block device that was open for writing is closed.
//   - The table of mounts changes.
type Events struct {
	// DevDir is where the node's /dev is seen, and MountInfo lists its mounts.
	DevDir, MountInfo string
}

// Listen calls changed after each event, and once when it has begun to listen. It returns when the context ends.
func (e Events) Listen(ctx context.Context, changed func()) error {
	announcements, socketErr := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
	files, filesErr := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	mounts, mountsErr := unix.Open(e.MountInfo, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	ending, endingErr := unix.Eventfd(0, unix.EFD_CLOEXEC)
	sources := []unix.PollFd{
		{Fd: int32(announcements), Events: unix.POLLIN}, {Fd: int32(files), Events: unix.POLLIN},
		{Fd: int32(mounts), Events: unix.POLLPRI}, {Fd: int32(ending), Events: unix.POLLIN},
	}
	defer func() {
		for _, source := range sources {
			_ = unix.Close(int(source.Fd))
		}
	}()
	const fromTheKernel = 1
	if err := errors.Join(socketErr, filesErr, mountsErr, endingErr,
		unix.Bind(announcements, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: fromTheKernel})); err != nil {
		return fmt.Errorf("listening for changes to block devices: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _, _ = unix.Write(ending, binary.NativeEndian.AppendUint64(nil, 1)) })()

	buffer := make([]byte, 64<<10)
	for matters := true; ctx.Err() == nil; {
		if matters {
			if err := e.watchFolders(files); err != nil {
				return err
			}
			changed()
		}
		if _, err := unix.Poll(sources, -1); err != nil && err != unix.EINTR {
			return fmt.Errorf("waiting for changes to block devices: %w", err)
		}
		announced := drain(announcements, buffer, func(event []byte) bool { return bytes.Contains(event, []byte("\x00SUBSYSTEM=block\x00")) })
		matters = drain(files, buffer, e.concernsADisk) || announced || sources[2].Revents != 0
	}
	return nil
}

// watchFolders is repeated, because a folder of links exists only while it has one.
func (e Events) watchFolders(files int) error {
	const comesOrGoes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	if _, err := unix.InotifyAddWatch(files, e.DevDir, comesOrGoes|unix.IN_CLOSE_WRITE); err != nil {
		return fmt.Errorf("watching %s: %w", e.DevDir, err)
	}
	for _, folder := range []string{"mapper", "disk", "disk/by-id", "disk/by-path"} {
		if _, err := unix.InotifyAddWatch(files, filepath.Join(e.DevDir, folder), comesOrGoes); err != nil && err != unix.ENOENT {
			return fmt.Errorf("watching %s in %s: %w", folder, e.DevDir, err)
		}
	}
	return nil
}

// drain reads all that a source has, and reports whether any of it matters. Events that were lost may have.
func drain(source int, buffer []byte, matters func([]byte) bool) (found bool) {
	for {
		n, err := unix.Read(source, buffer)
		if err != nil {
			return found || err != unix.EAGAIN
		}
		found = found || matters(buffer[:n])
	}
}

// concernsADisk leaves out the writers of other devices, such as /dev/null.
func (e Events) concernsADisk(events []byte) bool {
	for len(events) > 0 {
		var event unix.InotifyEvent
		header, err := binary.Decode(events, binary.NativeEndian, &event)
		if err != nil || event.Mask != unix.IN_CLOSE_WRITE {
			return true
		}
		name := unix.ByteSliceToString(events[header:][:event.Len])
		var file unix.Stat_t
		if unix.Stat(filepath.Join(e.DevDir, name), &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFBLK {
			return true
		}
		events = events[header+int(event.Len):]
	}
	return false
}
