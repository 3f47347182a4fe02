package disks

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/driver/blockdev"
)

// failingDisk loses its power after some writes.
type failingDisk struct {
	*os.File
	sector int64
	writes int
}

const dividedSize = 2*gib + 2*mib

var errPowerCut = errors.New("the power is cut")

func (d *failingDisk) Size() int64       { return dividedSize }
func (d *failingDisk) SectorSize() int64 { return d.sector }
func (d *failingDisk) Sync() error       { return nil }

func (d *failingDisk) WriteAt(p []byte, offset int64) (int, error) {
	if d.writes--; d.writes < 0 {
		return 0, errPowerCut
	}
	if offset%d.sector != 0 || int64(len(p))%d.sector != 0 {
		return 0, errors.New("the write is not aligned")
	}
	return d.File.WriteAt(p, offset)
}

func TestADiskKeepsItsOwnerWhereverDividingIsCutShort(t *testing.T) {
	for _, sector := range []int64{512, 4096} {
		want := blockdev.Label{Cluster: "main", ClusterID: "id", DeviceID: "0b7c1f0e-5d0a-4c53-9d55-0d6c2b1f7a11", Role: blockdev.Slices, SliceBytes: gib}
		path := filepath.Join(t.TempDir(), "disk")
		claim, err := blockdev.EncodeClaim(want)
		must(t, err)
		sparse(t, path, dividedSize)
		writeAt(t, path, 0, claim)
		writeAt(t, path, gib+mib, []byte("old data, where the second slice will start"))
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		must(t, err)
		defer func() { must(t, file.Close()) }()

		for writes, done := 0, false; !done; writes++ {
			err := divide(&failingDisk{file, sector, writes}, want)
			if done = err == nil; !done && writes > 100 {
				t.Fatal(err)
			}
			got, err := blockdev.Identify(file, dividedSize)
			if must(t, err); got == nil || got.Member() != want.Member() || got.Formatted != done {
				t.Fatalf("after %d writes to sectors of %d bytes, the label is %+v", writes, sector, got)
			}
		}
		table, err := blockdev.ReadTable(file, dividedSize, sector)
		if must(t, err); !slices.Equal(table, []blockdev.Region{{Offset: mib, Size: gib}, {Offset: gib + mib, Size: gib}}) {
			t.Errorf("the table has %v", table)
		}
		start := make([]byte, 1)
		if _, err := file.ReadAt(start, gib+mib); err != nil || start[0] != 0 {
			t.Errorf("the second slice is not blank (%v)", err)
		}

		// Another tool makes a table of its own, and leaves the copy of the claim.
		writeAt(t, path, sector+56, []byte("another GUID"))
		if got, err := blockdev.Identify(file, dividedSize); got != nil || err != nil {
			t.Errorf("a stranger's table has the label %+v (%v)", got, err)
		}
	}
}
