package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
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
		partitions, _ := filepath.Glob(d.Sys(d.Name() + "p*"))
		for _, sysDir := range partitions {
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

// watchDevices also reads partition tables, for which a small kernel may have no parser.
func watchDevices(first *process.Init) {
	scanned := map[loop.Device]tableScan{}
	for range time.Tick(250 * time.Millisecond) {
		disks, err := readDisks()
		for _, d := range disks {
			scanned[d] = scanned[d].refresh(first, d)
		}
		if err := errors.Join(err, SyncDevices()); err != nil {
			log.Printf("devices: %v", err)
		}
	}
}

// tableScan is what a disk looked like when its partitions were last brought up to date.
type tableScan struct {
	writes     string
	head       []byte
	partitions int
}

// refresh reads a disk only after it was written to, or the kernel dropped its partitions.
func (last tableScan) refresh(first *process.Init, d loop.Device) tableScan {
	now := tableScan{writes: writeCounters(d), partitions: countPartitions(d)}
	if now.writes == last.writes && now.partitions == last.partitions {
		return last
	}
	file, err := os.Open(d.Path())
	if err != nil {
		return last
	}
	// An MBR, and a GPT's header with the checksum of its entries.
	now.head = make([]byte, 1024)
	_, err = file.ReadAt(now.head, 0)
	if errors.Join(err, file.Close()) != nil || bytes.Equal(now.head, last.head) && now.partitions == last.partitions {
		return now
	}
	if now.partitions > 0 && !hasTable(now.head) {
		err = first.Run("partx", "--delete", d.Path())
	} else if hasTable(now.head) {
		err = first.Run("partx", "--update", d.Path())
	}
	if err != nil {
		log.Printf("partitions of %s: %v", d.Path(), err)
	}
	now.partitions = countPartitions(d)
	return now
}

func hasTable(head []byte) bool { return head[510] == 0x55 && head[511] == 0xaa }

func countPartitions(d loop.Device) int {
	partitions, _ := filepath.Glob(d.Sys(d.Name() + "p*"))
	return len(partitions)
}

func writeCounters(d loop.Device) string {
	stat, _ := os.ReadFile(d.Sys("stat"))
	const writes, discards = 4, 11
	fields := strings.Fields(string(stat))
	if len(fields) <= discards {
		return ""
	}
	return fmt.Sprint(fields[writes], "/", fields[discards])
}
