// Package device reads and writes block volumes in chunks. Direct I/O keeps a large volume from passing through the node's page
// cache.
package device

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// ChunkSize is that of an RBD object, so that each request goes to one OSD.
	ChunkSize = 4 << 20
	// Grain is the least run of zeros that is left unwritten.
	Grain = 64 << 10
	// Requests is how many chunks to work on at once.
	Requests = 8
)

// Reader is the contents of a volume.
type Reader struct {
	io.ReaderAt
	Size int64
}

// Device is an open block volume, or a file that stands for one.
type Device struct {
	Reader
	*os.File
}

// Open takes os.O_RDONLY or os.O_RDWR.
func Open(path string, mode int) (*Device, error) {
	file, err := os.OpenFile(path, mode|unix.O_DIRECT, 0)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Device{Reader{file, size}, file}, nil
}

// Buffer holds a chunk, at an address that suits direct I/O.
type Buffer = *[ChunkSize]byte

var buffers = sync.Pool{New: func() any {
	const alignment = 4096
	room := make([]byte, ChunkSize+alignment)
	return Buffer(room[-uintptr(unsafe.Pointer(&room[0]))%alignment:])
}}

// NewBuffer returns a buffer with any contents.
func NewBuffer() Buffer { return buffers.Get().(Buffer) }

// Free takes a buffer back.
func Free(buffer Buffer) { buffers.Put(buffer) }

// Chunks counts the chunks of a device. The last may be short.
func (d Reader) Chunks() int64 { return (d.Size + ChunkSize - 1) / ChunkSize }

// SizeOf returns the length of a chunk.
func (d Reader) SizeOf(chunk int64) int64 { return min(ChunkSize, d.Size-chunk*ChunkSize) }

// ReadChunk returns the part of the buffer that it has filled.
func (d Reader) ReadChunk(chunk int64, buffer Buffer) ([]byte, error) {
	data := buffer[:d.SizeOf(chunk)]
	_, err := d.ReadAt(data, chunk*ChunkSize)
	return data, err
}

var zeros [Grain]byte

// WriteChunk leaves out zeros, so the device must be new, or hold a part of this same data. data must start a Buffer.
func (d *Device) WriteChunk(chunk int64, data []byte) error {
	isZero := func(at int) bool {
		piece := data[at:min(at+Grain, len(data))]
		return bytes.Equal(piece, zeros[:len(piece)])
	}
	for start := 0; start < len(data); start += Grain {
		end := start
		for end < len(data) && !isZero(end) {
			end += Grain
		}
		if end > start {
			if _, err := d.WriteAt(data[start:min(end, len(data))], chunk*ChunkSize+int64(start)); err != nil {
				return err
			}
		}
		start = end
	}
	return nil
}
