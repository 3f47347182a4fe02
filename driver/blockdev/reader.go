//go:build linux

package blockdev

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrChanged means that a path no longer leads to the device that was listed.
var ErrChanged = errors.New("the device has changed since it was listed")

// Reader reads a block device with direct I/O. The page cache would miss writes that were made through a partition,
// another path or another machine. Reader also reads regular files.
type Reader struct {
	file   *os.File
	size   int64
	sector int64
	// direct is false for a regular file, whose cache is coherent and whose size need not be aligned.
	direct bool
}

// Open opens a block device or a regular file for reading.
func Open(path string) (*Reader, error) { return open(path, os.O_RDONLY) }

// Open opens the device for reading, or returns ErrChanged.
func (d Device) Open() (*Reader, error) { return d.open(os.O_RDONLY) }

func (d Device) open(flags int) (*Reader, error) {
	r, err := open(d.Path, flags)
	if err != nil {
		return nil, err
	}
	if !r.is(d) {
		return nil, errors.Join(fmt.Errorf("%s: %w", d.Path, ErrChanged), r.Close())
	}
	return r, nil
}

func open(path string, flags int) (*Reader, error) {
	// O_NONBLOCK keeps a drive from closing its tray or waiting for media.
	file, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, sector: sysfsSector}
	if err := r.measure(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), file.Close())
	}
	return r, nil
}

func (r *Reader) measure() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		r.size = info.Size()
		return nil
	}
	if info.Mode().Type() != os.ModeDevice {
		return errors.New("not a block device or a regular file")
	}
	sector, err := unix.IoctlGetUint32(int(r.file.Fd()), unix.BLKSSZGET)
	if err != nil {
		return err
	}
	if _, err := unix.FcntlInt(r.file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return err
	}
	r.sector, r.direct = int64(sector), true
	r.size, err = r.file.Seek(0, io.SeekEnd)
	return err
}

func (r *Reader) is(d Device) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(r.file.Fd()), &stat) != nil || stat.Rdev != d.Number || r.size != d.Size {
		return false
	}
	if d.Sequence == 0 || !r.direct {
		return true
	}
	var sequence uint64
	return r.ioctl(unix.BLKGETDISKSEQ, unsafe.Pointer(&sequence)) == nil && sequence == d.Sequence
}

func (r *Reader) ioctl(request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, r.file.Fd(), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

// Size returns the size in bytes that the device had when it was opened.
func (r *Reader) Size() int64 { return r.size }

// SectorSize is the unit in which the device is addressed.
func (r *Reader) SectorSize() int64 { return r.sector }

// Close releases the device.
func (r *Reader) Close() error { return r.file.Close() }

// ReadAt implements io.ReaderAt, for any offset and length.
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	if !r.direct || offset < 0 || len(p) == 0 {
		return r.file.ReadAt(p, offset)
	}
	if offset >= r.size {
		return 0, io.EOF
	}
	start := offset - offset%r.sector
	end := min((offset+int64(len(p))+r.sector-1)/r.sector*r.sector, r.size)
	buffer := aligned(int(end - start))
	n, err := r.file.ReadAt(buffer, start)
	n = copy(p, buffer[min(int(offset-start), n):n])
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// aligned returns a zeroed buffer that starts on a page boundary, as direct I/O requires.
func aligned(size int) []byte {
	page := os.Getpagesize()
	buffer := make([]byte, size+page)
	skip := page - int(uintptr(unsafe.Pointer(&buffer[0]))%uintptr(page))
	return buffer[skip:][:size]
}

// ErrBusy means that a mount, another device or a program has exclusive use of the device, or of a part of it.
var ErrBusy error = unix.EBUSY

// Exclusive is an open device that nobody else can mount or open exclusively until it is closed.
type Exclusive struct{ *Reader }

// Busy reports whether something has exclusive use of the device. The test opens the device exclusively for an instant,
// so do not call it for a device that a daemon may be about to open.
func (d Device) Busy() (bool, error) {
	fd, err := unix.Open(d.Path, unix.O_RDONLY|unix.O_EXCL|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, ErrBusy) {
		return true, nil
	}
	if err != nil {
		return false, &os.PathError{Op: "open", Path: d.Path, Err: err}
	}
	return false, unix.Close(fd)
}

// OpenExclusive opens the device for writing, or returns ErrBusy or ErrChanged.
func (d Device) OpenExclusive() (*Exclusive, error) {
	r, err := d.open(os.O_RDWR | unix.O_EXCL)
	if err != nil {
		return nil, err
	}
	return &Exclusive{r}, nil
}

// WriteAt writes whole sectors within the device.
func (e *Exclusive) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset > e.size-int64(len(p)) {
		return 0, fmt.Errorf("%d bytes at %d lie outside %s", len(p), offset, e.file.Name())
	}
	buffer := aligned(len(p))
	copy(buffer, p)
	return e.file.WriteAt(buffer, offset)
}

// Sync returns once what was written would survive a power cut.
func (e *Exclusive) Sync() error { return e.file.Sync() }

// Zero overwrites a region of whole sectors. It has the device do so by itself, if that can.
func (e *Exclusive) Zero(r Region) error {
	err := unix.Fallocate(int(e.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, r.Offset, r.Size)
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = unix.Fallocate(int(e.file.Fd()), unix.FALLOC_FL_ZERO_RANGE|unix.FALLOC_FL_KEEP_SIZE, r.Offset, r.Size)
	}
	return os.NewSyscallError("fallocate", err)
}

// AddPartition tells the kernel of a partition. One that it has already is no error.
func (e *Exclusive) AddPartition(index int, r Region) error {
	if err := e.editPartition(unix.BLKPG_ADD_PARTITION, unix.BlkpgPartition{Pno: int32(index), Start: r.Offset, Length: r.Size}); err != nil &&
		!errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("adding the partition %d: %w", index, err)
	}
	return nil
}

func (e *Exclusive) editPartition(operation int32, partition unix.BlkpgPartition) error {
	arg := unix.BlkpgIoctlArg{Op: operation, Datalen: int32(unsafe.Sizeof(partition)), Data: (*byte)(unsafe.Pointer(&partition))}
	return e.ioctl(unix.BLKPG, unsafe.Pointer(&arg))
}

// DropPartition makes the kernel forget a partition. It returns ErrBusy if the partition is open, whether exclusively
// or not.
func (e *Exclusive) DropPartition(p Partition) error {
	if err := e.editPartition(unix.BLKPG_DEL_PARTITION, unix.BlkpgPartition{Pno: int32(p.Index)}); err != nil && !errors.Is(err, unix.ENXIO) {
		return fmt.Errorf("dropping the partition %s: %w", p.Name, err)
	}
	return nil
}
