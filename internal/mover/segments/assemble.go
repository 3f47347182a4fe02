package segments

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/mover/device"
)

// Sums holds the SHA-256 of each segment, without the zeros at its end. So a short last segment has the same sum on a larger
// volume.
type Sums map[int64][sha256.Size]byte

func sumOf(data []byte) [sha256.Size]byte { return sha256.Sum256(bytes.TrimRight(data, "\x00")) }

// Assembler writes segments to a new volume, several at a time.
type Assembler struct {
	volume *device.Device
	writes *errgroup.Group
	failed context.Context
	// Sums gets an entry for each segment, if it is not nil.
	Sums Sums
}

// NewAssembler takes a volume that is new, or holds a part of the same backup.
func NewAssembler(ctx context.Context, volume *device.Device) *Assembler {
	writes, failed := errgroup.WithContext(ctx)
	writes.SetLimit(device.Requests)
	return &Assembler{volume: volume, writes: writes, failed: failed}
}

// Add reads one segment, and starts to write it.
func (a *Assembler) Add(segment, size int64, contents io.Reader) error {
	if end := segment*device.ChunkSize + size; size > device.ChunkSize || end > a.volume.Size {
		return fmt.Errorf("the backup has data up to byte %d, and the volume only %d bytes", end, a.volume.Size)
	}
	buffer := device.NewBuffer()
	data := buffer[:size]
	if _, err := io.ReadFull(contents, data); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if a.Sums != nil {
		a.Sums[segment] = sumOf(data)
	}
	a.writes.Go(func() error {
		defer device.Free(buffer)
		return a.volume.WriteChunk(segment, data)
	})
	return context.Cause(a.failed)
}

// Finish returns once all is durable.
func (a *Assembler) Finish() error { return cmp.Or(a.writes.Wait(), a.volume.Sync()) }

// ErrDiffers is wrapped by Compare's error if the volume could be read.
var ErrDiffers = errors.New("a checksum differs")

// Expect adds the segments in a range, as zeros, unless they have a sum.
func (s Sums) Expect(offset, length int64) {
	for segment := offset / device.ChunkSize; length > 0 && segment*device.ChunkSize < offset+length; segment++ {
		if _, known := s[segment]; !known {
			s[segment] = sumOf(nil)
		}
	}
}

// Compare reads from a volume each segment that has a sum.
func (s Sums) Compare(ctx context.Context, volume device.Reader) error {
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(device.Requests)
	for segment, want := range s {
		if reading.Err() != nil {
			break
		}
		reads.Go(func() error {
			if segment >= volume.Chunks() {
				return fmt.Errorf("%w: segment %d lies beyond the volume's end", ErrDiffers, segment)
			}
			buffer := device.NewBuffer()
			defer device.Free(buffer)
			data, err := volume.ReadChunk(segment, buffer)
			if err == nil && sumOf(data) != want {
				err = fmt.Errorf("%w in the 4 MiB at byte %d", ErrDiffers, segment*device.ChunkSize)
			}
			return err
		})
	}
	return cmp.Or(reads.Wait(), ctx.Err())
}
