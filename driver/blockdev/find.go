//go:build linux

package blockdev

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Link makes an entry, in a daemon's container, for the disk with a label, whatever the kernel calls it today.
func Link(uuid, path string, identify Identifier) (found bool, err error) {
	devices, err := List(NodeDev, "/sys")
	if err != nil {
		return false, err
	}
	device, err := chooseDevice(labelled(devices, uuid, identify))
	if device == nil {
		return false, err
	}
	err = unix.Mknod(path, unix.S_IFBLK|0o600, int(device.Number))
	return err == nil, err
}

// labelled reads the devices side by side, and gives up on any that hangs.
func labelled(devices []Device, uuid string, identify Identifier) []Device {
	results := make(chan *Device, len(devices))
	for _, device := range devices {
		go func() {
			if label, err := ReadLabel(device.Path, identify); err == nil && label != nil && label.DeviceID == uuid {
				results <- &device
			} else {
				results <- nil
			}
		}()
	}
	var found []Device
	timeout := time.After(10 * time.Second)
	for range devices {
		select {
		case device := <-results:
			if device != nil {
				found = append(found, *device)
			}
		case <-timeout:
			return found
		}
	}
	return found
}

// chooseDevice picks among devices with one label: the top of a stack, and any path to one disk. Two
// disks with one label mean that one is a copy, and only a person can say which is current.
func chooseDevice(found []Device) (*Device, error) {
	found = slices.DeleteFunc(found, func(d Device) bool { return len(d.Holders) > 0 })
	if len(found) == 0 {
		return nil, nil
	}
	for _, other := range found[1:] {
		if other.WWID == "" || other.WWID != found[0].WWID || other.Start != found[0].Start {
			return nil, fmt.Errorf("%s and %s carry the same label; detach the one that is a copy", found[0].Name, other.Name)
		}
	}
	return &found[0], nil
}

// ReadLabel returns the label of a device or a file, or nil.
func ReadLabel(path string, identify Identifier) (*Label, error) {
	device, err := Open(path)
	if err != nil {
		return nil, err
	}
	label, err := Identify(device, device.Size(), identify)
	return label, errors.Join(err, device.Close())
}
