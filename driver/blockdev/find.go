//go:build linux

package blockdev

import (
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// searchTime is how long a device may take to return its label.
const searchTime = 10 * time.Second

// Link finds the disk whose label has the UUID, whatever name the kernel has given it, and creates a device node for it
// at path in a daemon's container. It reads every device of the node. A device that hangs delays it by ten seconds, but
// does not block a later exec.
func Link(uuid, path string, identify Identifier) (found bool, err error) {
	return LinkKnown(uuid, "", path, identify)
}

// LinkKnown is like Link, for a disk that was last seen under a link such as /dev/disk/by-id/NAME. If the disk is still
// there, no other device is touched. Prefer it to Link, because a container cannot exit while one of its processes is
// waiting for a hung device.
func LinkKnown(uuid, link, path string, identify Identifier) (found bool, err error) {
	return LinkMember(Member{uuid, Data}, link, path, identify)
}

// LinkMember is LinkKnown for a device of any role.
func LinkMember(member Member, link, path string, identify Identifier) (found bool, err error) {
	devices, err := List(NodeDev, "/sys")
	if err != nil {
		return false, err
	}
	device, err := search(devices, member, link, identify)
	if device == nil {
		return false, err
	}
	err = unix.Mknod(path, unix.S_IFBLK|0o600, int(device.Number))
	return err == nil, err
}

func search(devices []Device, member Member, link string, identify Identifier) (*Device, error) {
	// Only a name that comes from the hardware distinguishes a disk from a copy of it.
	name, fromHardware := strings.CutPrefix(link, "/dev/disk/by-id/")
	known := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool {
		return !fromHardware || !slices.Contains(d.Links, filepath.Join(NodeDev, "disk/by-id", name))
	})
	for _, candidates := range [][]Device{known, devices} {
		found, err := labelled(candidates, member, identify, searchTime)
		if err != nil {
			return nil, err
		}
		if device, err := chooseDevice(found); device != nil || err != nil {
			return device, err
		}
	}
	return nil, nil
}

// hung holds the path of each device whose last read has not returned. Such a device is not read again until then, so
// waiting for a missing disk leaves at most one process behind for each hung device.
var hung sync.Map

// labelled returns the devices that have the member's label. It reads them concurrently, and gives up on any that hangs.
func labelled(devices []Device, member Member, identify Identifier, patience time.Duration) ([]Device, error) {
	var asked []Device
	var paths []string
	for _, device := range devices {
		if _, skip := hung.Load(device.Path); !skip {
			asked, paths = append(asked, device), append(paths, device.Path)
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	remotes, err := startReader(paths)
	if err != nil {
		return nil, err
	}
	deadline, matches := time.Now().Add(patience), make([]bool, len(asked))
	var reading sync.WaitGroup
	for i, r := range remotes {
		reading.Go(func() {
			label, err := r.label(deadline, identify)
			matches[i] = err == nil && label != nil && label.Member() == member
			if time.Now().Before(deadline) {
				_ = r.socket.Close()
				return
			}
			log.Printf("%s does not answer, and is left out of the search", asked[i].Name)
			hung.Store(paths[i], true)
			go func() {
				_ = r.awaitEnd()
				hung.Delete(paths[i])
			}()
		})
	}
	reading.Wait()
	var found []Device
	for i, device := range asked {
		if matches[i] {
			found = append(found, device)
		}
	}
	return found, nil
}

// chooseDevice picks one of the devices that have the same label. Of stacked devices it picks the top one, and of
// several paths to one disk it picks any. If two different disks have the label, one is a copy, and it returns an
// error, because only a person can say which is current.
func chooseDevice(found []Device) (*Device, error) {
	found = slices.DeleteFunc(found, func(d Device) bool { return len(d.Holders) > 0 })
	if len(found) == 0 {
		return nil, nil
	}
	for _, other := range found[1:] {
		isSameDisk := other.WWID != "" && other.WWID == found[0].WWID && !other.HasPlaceholderWWID()
		if !isSameDisk || other.Start != found[0].Start {
			return nil, fmt.Errorf("%s and %s carry the same label; detach the one that is a copy", found[0].Name, other.Name)
		}
	}
	return &found[0], nil
}

// ReadLabel returns the label of a device or a file, or nil if it has none.
func ReadLabel(path string, identify Identifier) (*Label, error) {
	device, err := Open(path)
	if err != nil {
		return nil, err
	}
	label, err := Identify(device, device.Size(), identify)
	return label, errors.Join(err, device.Close())
}
