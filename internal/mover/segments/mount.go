package segments

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"keelson.dev/keelson/internal/mover/device"
)

// view is a volume as a read-only filesystem.
type view struct {
	volume device.Reader
	times  Times
	read   atomic.Int64
	failed atomic.Pointer[error]
}

// Show mounts a volume's segments on a folder for as long as work takes. It returns the bytes that were read from the volume.
func Show(volume device.Reader, times Times, dir string, work func() error) (read int64, _ error) {
	if last := volume.Chunks() - 1; times[last] == 0 {
		// It has never been written.
		times[last] = 1
	}
	v := &view{volume: volume, times: times}
	server, err := fs.Mount(dir, &root{view: v}, &fs.Options{MountOptions: fuse.MountOptions{
		DirectMountStrict: true, FsName: "keelson-segments", MaxWrite: 1 << 20, DisableXAttrs: true, DisableSplice: true,
	}})
	if err != nil {
		return 0, err
	}
	err = work()
	if failed := v.failed.Load(); failed != nil {
		err = *failed
	}
	return v.read.Load(), errors.Join(err, server.Unmount())
}

// Inode numbers follow from the names, so that restic finds them unchanged.
func folderInode(folder int64) uint64 { return uint64(2*folder + 2) }
func fileInode(segment int64) uint64  { return uint64(2*segment + 3) }

type root struct {
	fs.Inode
	*view
}

func (r *root) OnAdd(ctx context.Context) {
	for segment := range r.times {
		number := segment / perFolder
		if segment < r.volume.Chunks() && r.GetChild(folderName(number)) == nil {
			node := r.NewPersistentInode(ctx, &folder{view: r.view, number: number}, fs.StableAttr{Mode: fuse.S_IFDIR, Ino: folderInode(number)})
			r.AddChild(folderName(number), node, false)
		}
	}
}

// folder makes its files' inodes only when they are looked up, since a volume can have millions.
type folder struct {
	fs.Inode
	*view
	number int64
}

func (f *folder) has(segment int64) bool {
	return segment/perFolder == f.number && segment < f.volume.Chunks() && f.times[segment] != 0
}

func (f *folder) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	var entries []fuse.DirEntry
	for segment := f.number * perFolder; segment < (f.number+1)*perFolder; segment++ {
		if f.has(segment) {
			entries = append(entries, fuse.DirEntry{Name: fileName(segment), Mode: fuse.S_IFREG, Ino: fileInode(segment)})
		}
	}
	return fs.NewListDirStream(entries), 0
}

func (f *folder) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	segment, err := Number(name)
	if err != nil || !f.has(segment) {
		return nil, syscall.ENOENT
	}
	found := &file{view: f.view, segment: segment}
	found.describe(&out.Attr)
	return f.NewInode(ctx, found, fs.StableAttr{Mode: fuse.S_IFREG, Ino: fileInode(segment)}), 0
}

type file struct {
	fs.Inode
	*view
	segment int64
}

func (f *file) describe(attr *fuse.Attr) {
	attr.Mode, attr.Nlink, attr.Size = 0o600, 1, uint64(f.volume.SizeOf(f.segment))
	attr.Mtime, attr.Ctime = uint64(f.times[f.segment]), uint64(f.times[f.segment])
}

func (f *file) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(&out.Attr)
	return 0
}

func (f *file) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return &contents{file: f}, fuse.FOPEN_DIRECT_IO, 0
}

// contents is an open file. It fetches the whole segment at the first read, and not when it is opened: restic opens one
// file at a time, but reads several.
type contents struct {
	file   *file
	buffer device.Buffer
	data   []byte
}

func (c *contents) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if f := c.file; c.buffer == nil {
		buffer := device.NewBuffer()
		data, err := f.volume.ReadChunk(f.segment, buffer)
		if err != nil {
			f.failed.Store(&err)
			return nil, syscall.EIO
		}
		c.buffer, c.data = buffer, data
		f.read.Add(int64(len(data)))
	}
	return fuse.ReadResultData(into[:copy(into, c.data[min(offset, int64(len(c.data))):])]), 0
}

func (c *contents) Release(context.Context) syscall.Errno {
	if c.buffer != nil {
		device.Free(c.buffer)
	}
	return 0
}
