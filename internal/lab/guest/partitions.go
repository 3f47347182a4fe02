package guest

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

// settle outlasts sfdisk's pause between writing a table and asking the kernel to read it,
// at which a kernel without a parser drops the partitions that it was told of.
const settle = 600 * time.Millisecond

// head holds an MBR, and a GPT's header with the checksum of its entries.
type head [1024]byte

func (h *head) hasTable() bool { return h[510] == 0x55 && h[511] == 0xaa }

// table follows one disk's partition table.
type table struct {
	writes     string
	head       head
	partitions int
	// due is when to tell the kernel of a change, and zero when it knows.
	due time.Time
}

// watchDevices also reads partition tables, for which a small kernel may have no parser.
func watchDevices(first *process.Init) {
	tables := map[loop.Device]*table{}
	for range time.Tick(200 * time.Millisecond) {
		disks, err := readDisks()
		for _, d := range disks {
			if tables[d] == nil {
				tables[d] = &table{}
			}
			err = errors.Join(err, tables[d].follow(first, d))
		}
		if err := errors.Join(err, SyncDevices()); err != nil {
			log.Printf("devices: %v", err)
		}
	}
}

func (t *table) follow(first *process.Init, d loop.Device) error {
	if writes := writeCounters(d); writes != t.writes {
		h, err := readHead(d)
		if err != nil {
			// The disk is being pulled, or has no entry yet.
			return nil
		}
		if h != t.head {
			t.due = time.Now()
			if t.writes != "" {
				t.due = t.due.Add(settle)
			}
		}
		t.writes, t.head = writes, h
	}
	count := len(partitions(d))
	if count == 0 && t.partitions > 0 && t.due.IsZero() {
		t.due = time.Now()
	}
	var err error
	if !t.due.IsZero() && !time.Now().Before(t.due) {
		t.due = time.Time{}
		if t.head.hasTable() {
			err = first.Run("partx", "--update", d.Path())
		} else if count > 0 {
			err = first.Run("partx", "--delete", d.Path())
		}
	}
	t.partitions = len(partitions(d))
	return err
}

// readHead bypasses the page cache, so that it leaves no page that a direct writer could make stale.
func readHead(d loop.Device) (head, error) {
	aligned, err := unix.Mmap(-1, 0, len(head{}), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return head{}, err
	}
	defer func() { _ = unix.Munmap(aligned) }()
	file, err := os.OpenFile(d.Path(), os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return head{}, err
	}
	_, err = file.ReadAt(aligned, 0)
	return head(aligned), errors.Join(err, file.Close())
}

// partitions returns the sysfs folder of each.
func partitions(d loop.Device) []string {
	dirs, _ := filepath.Glob(d.Sys(d.Name() + "p*"))
	return dirs
}

func writeCounters(d loop.Device) string {
	stat, _ := os.ReadFile(d.Sys("stat"))
	const writes, discards = 4, 11
	fields := strings.Fields(string(stat))
	if len(fields) <= discards {
		return ""
	}
	return fields[writes] + "/" + fields[discards]
}
