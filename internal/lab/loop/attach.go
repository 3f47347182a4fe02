package loop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Options are the settings of an attachment.
type Options struct {
	ReadOnly, DirectIO, Partitions bool
	Offset, SizeLimit              uint64
	SectorSize                     uint32
}

// Add makes a new device, with the first unused number from the given one on.
func Add(from int) (number int, err error) {
	err = withFile("/dev/loop-control", os.O_RDWR, func(fd int) error {
		for number = from; ; number++ {
			if err := unix.IoctlSetInt(fd, unix.LOOP_CTL_ADD, number); !errors.Is(err, unix.EEXIST) {
				return err
			}
		}
	})
	return number, err
}

// Remove undoes Add. The kernel refuses while the device is attached or open.
func Remove(number int) error {
	return withFile("/dev/loop-control", os.O_RDWR, func(fd int) error {
		if err := unix.IoctlSetInt(fd, unix.LOOP_CTL_REMOVE, number); !errors.Is(err, unix.ENODEV) {
			return err
		}
		return nil
	})
}

// Free returns a number that is not attached, for now.
func Free() (number int, err error) {
	err = withFile("/dev/loop-control", os.O_RDWR, func(fd int) error {
		number, err = unix.IoctlRetInt(fd, unix.LOOP_CTL_GET_FREE)
		return err
	})
	return number, err
}

// Attach attaches a file to a device, or fails with EBUSY if another was first. It needs
// no entry for the device and leaves none: the one it makes is unlinked before it is used.
func Attach(number int, file string, options Options) (Device, error) {
	mode, config := options.config()
	copy(config.Info.File_name[:unix.LO_NAME_SIZE-1], file)
	entry := fmt.Sprintf("/dev/.keelson-lab-%d-%d", os.Getpid(), number)
	if err := MakeEntry(entry, Device{Number: number}.Sys("")); err != nil {
		return Device{}, err
	}
	device, err := os.OpenFile(entry, mode, 0)
	if err := errors.Join(err, os.Remove(entry)); err != nil {
		return Device{}, err
	}
	defer func() { _ = device.Close() }()
	err = withFile(file, mode, func(fd int) error {
		config.Fd = uint32(fd)
		return unix.IoctlLoopConfigure(int(device.Fd()), &config)
	})
	if err != nil {
		return Device{}, err
	}
	attached, ok := Find(number)
	if !ok {
		return Device{}, errors.New("block devices have no sequence numbers: the lab needs Linux 5.15 or later")
	}
	return attached, nil
}

func (o Options) config() (mode int, config unix.LoopConfig) {
	mode = os.O_RDWR
	config.Size, config.Info.Offset, config.Info.Sizelimit = o.SectorSize, o.Offset, o.SizeLimit
	if o.ReadOnly {
		mode = os.O_RDONLY
		config.Info.Flags |= unix.LO_FLAGS_READ_ONLY
	}
	if o.DirectIO {
		config.Info.Flags |= unix.LO_FLAGS_DIRECT_IO
	}
	if o.Partitions {
		config.Info.Flags |= unix.LO_FLAGS_PARTSCAN
	}
	return mode, config
}

// DeviceNumber returns the major and minor number of the block device with that sysfs folder.
func DeviceNumber(sysDir string) (uint64, error) {
	var major, minor uint32
	if _, err := fmt.Sscanf(readLine(filepath.Join(sysDir, "dev")), "%d:%d", &major, &minor); err != nil {
		return 0, fmt.Errorf("%s: %w", sysDir, os.ErrNotExist)
	}
	return unix.Mkdev(major, minor), nil
}

// MakeEntry makes path the entry of the block device with that sysfs folder.
func MakeEntry(path, sysDir string) error {
	number, err := DeviceNumber(sysDir)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) == nil {
		if stat.Mode&unix.S_IFMT == unix.S_IFBLK && stat.Rdev == number {
			return nil
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.NewSyscallError("mknod "+path, unix.Mknod(path, unix.S_IFBLK|0o660, int(number)))
}
