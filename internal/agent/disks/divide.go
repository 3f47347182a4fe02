package disks

import (
	"errors"
	"fmt"

	"github.com/diskfs/go-diskfs/backend"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"keelson.dev/keelson/driver/blockdev"
)

// sliceType is the GPT partition type of a slice. It is Keelson's own, so that no udev rule of Ceph's acts on it.
const sliceType gpt.Type = "6B65656C-736F-4E01-9D53-6C6963657301"

// divideIfClaimed gives a disk its slices if it has a claim that asks for them.
func divideIfClaimed(e *blockdev.Exclusive) error {
	label, err := blockdev.ReadClaim(e, e.Size())
	if err != nil || label == nil || label.Role != blockdev.Slices {
		return err
	}
	if err := divide(e, *label); err != nil {
		return fmt.Errorf("dividing the disk: %w", err)
	}
	for i, slice := range blockdev.SlicesOf(e.Size(), label.SliceBytes) {
		if err := e.AddPartition(i+1, slice); err != nil {
			return err
		}
	}
	return nil
}

// writableDisk is a disk that is open exclusively.
type writableDisk interface {
	WriteAt(p []byte, offset int64) (int, error)
	Sync() error
	Size() int64
	SectorSize() int64
}

// divide writes the first sector last. Until then the disk has its claim, and the kernel sees no table without that
// sector, so after a crash the work starts again.
func divide(disk writableDisk, label blockdev.Label) error {
	sector, parts := disk.SectorSize(), blockdev.SlicesOf(disk.Size(), label.SliceBytes)
	table := gpt.Table{LogicalSectorSize: int(sector), PhysicalSectorSize: int(sector), GUID: label.DeviceID, ProtectiveMBR: true}
	for i, part := range parts {
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: i + 1, Start: uint64(part.Offset / sector), Size: uint64(part.Size), Type: sliceType, Name: "keelson slice",
		})
	}
	// Only the disk's ends are known to be blank, and each slice must be.
	zeros := make([]byte, chunkSize)
	for _, chunk := range chunks(blockdev.Regions(disk.Size(), parts...)) {
		if chunk.Offset < blockdev.SliceAlignment {
			continue
		}
		if _, err := disk.WriteAt(zeros[:chunk.Size], chunk.Offset); err != nil {
			return err
		}
	}
	claim, err := blockdev.EncodeClaim(label)
	if err != nil {
		return err
	}
	if _, err := disk.WriteAt(claim, blockdev.SlicedClaimOffset); err != nil {
		return err
	}
	file := &tableFile{disk: disk, first: make([]byte, sector)}
	if err := errors.Join(table.Write(file, disk.Size()), disk.Sync()); err != nil {
		return err
	}
	if _, err := disk.WriteAt(file.first, 0); err != nil {
		return err
	}
	return disk.Sync()
}

// tableFile is what the library writes a table to. It holds back what goes into the first sector.
type tableFile struct {
	// The library calls none of these methods.
	backend.File
	disk  writableDisk
	first []byte
}

func (f *tableFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset < int64(len(f.first)) {
		return copy(f.first[offset:], p), nil
	}
	return f.disk.WriteAt(p, offset)
}
