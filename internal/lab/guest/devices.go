package guest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/loop"
)

const (
	linkDir = "/dev/disk/by-id"
	// attachedDir has a file for each loop device that the node's losetup attached.
	attachedDir = runDir + "/attached"
)

// SyncDevices does udev's job: it makes the entries and links of the node's disks, their
// partitions and its own loop devices, and removes those of devices that are no longer its own.
// The caller is in the node's mount namespace.
func SyncDevices() error {
	unlock, err := folder.Lock(context.Background(), runDir+"/devices.lock", func() {})
	if err != nil {
		return err
	}
	defer unlock()
	disks, err := readDisks()
	if err != nil {
		return err
	}
	entries, links := wantedDevices(disks)
	for _, d := range attachedHere() {
		entries[d.Path()] = d.Sys("")
	}

	err = errors.Join(removeOthers(linkDir+"/lab-*", links), removeOthers("/dev/loop[0-9]*", entries))
	for path, sysDir := range entries {
		// A partition may go at any time.
		if makeErr := loop.MakeEntry(path, sysDir); !errors.Is(makeErr, fs.ErrNotExist) {
			err = errors.Join(err, makeErr)
		}
	}
	for path, target := range links {
		err = errors.Join(err, link(target, path))
	}
	return err
}

func wantedDevices(disks map[string]loop.Device) (entries, links map[string]string) {
	entries, links = map[string]string{}, map[string]string{}
	for name, d := range disks {
		if !d.Attached() {
			continue
		}
		entries[d.Path()] = d.Sys("")
		links[filepath.Join(linkDir, name)] = "../../" + d.Name()
		for _, sysDir := range partitions(d) {
			kernelName := filepath.Base(sysDir)
			entries["/dev/"+kernelName] = sysDir
			links[filepath.Join(linkDir, name+"-part"+strings.TrimPrefix(kernelName, d.Name()+"p"))] = "../../" + kernelName
		}
	}
	return entries, links
}

func attachedHere() []loop.Device {
	var devices []loop.Device
	records, _ := filepath.Glob(attachedDir + "/loop*")
	for _, record := range records {
		var d loop.Device
		if folder.ReadJSON(record, &d) == nil && d.Attached() {
			devices = append(devices, d)
		}
	}
	return devices
}

func removeOthers(pattern string, wanted map[string]string) error {
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		if _, ok := wanted[path]; !ok {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func readDisks() (disks map[string]loop.Device, err error) {
	err = folder.ReadJSON(filepath.Join(configDir, DisksFile), &disks)
	return disks, err
}
