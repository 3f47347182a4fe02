package blockdev

import (
	"encoding/binary"
	"fmt"
	"io"
)

// A disk that is divided into slices has an ordinary GPT, so that the kernel finds them at boot and other tools leave the
// disk alone. The table has no room for a label. A copy of the claim therefore lies between the table and the first slice,
// and counts only while the table's GUID is the claim's DeviceID.
const (
	// SlicedClaimOffset is the place of that copy.
	SlicedClaimOffset = 512 << 10
	// SliceAlignment divides the size of a slice. As much is left free at each end of the disk.
	SliceAlignment = 1 << 20
	// mostSlices is the number of entries in the table.
	mostSlices = 128
)

// SlicesOf returns the slices of a disk. There are none if sliceBytes is not a whole number of SliceAlignment.
func SlicesOf(diskBytes, sliceBytes int64) (all []Region) {
	if sliceBytes <= 0 || sliceBytes%SliceAlignment != 0 {
		return nil
	}
	for i := range min((diskBytes-2*SliceAlignment)/sliceBytes, mostSlices) {
		all = append(all, Region{Offset: SliceAlignment + i*sliceBytes, Size: sliceBytes})
	}
	return all
}

// readSliced is the Identifier for a disk that has been divided.
func readSliced(device io.ReaderAt, size int64) (*Label, error) {
	if size < SliceAlignment {
		return nil, nil
	}
	// The table's header is in the second sector, whose size is not known here.
	head := make([]byte, 2*4096)
	// The storage system's own Identifier decides what it means if this cannot be read.
	if n, _ := device.ReadAt(head, 0); n < len(head) || string(head[mbrMagicOffset:][:len(mbrMagic)]) != mbrMagic {
		return nil, nil
	}
	for _, header := range [][]byte{head[512:], head[4096:]} {
		if string(header[:len(gptMagic)]) != gptMagic {
			continue
		}
		label, err := ReadClaim(io.NewSectionReader(device, SlicedClaimOffset, ClaimSize), ClaimSize)
		if label == nil || label.Role != Slices || label.DeviceID != formatGUID(header[56:72]) {
			return nil, err
		}
		label.Formatted, label.Description = true, fmt.Sprintf("slices of %d MiB for the databases", label.SliceBytes>>20)
		return label, nil
	}
	return nil, nil
}

// formatGUID reads a GUID as a GPT stores it, with its first three groups little-endian.
func formatGUID(b []byte) string {
	le := binary.LittleEndian
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(b), le.Uint16(b[4:]), le.Uint16(b[6:]), b[8:10], b[10:16])
}
