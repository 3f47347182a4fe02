package bucketfs

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"k8s.io/utils/lru"
)

// view is a mounted bucket.
type view struct {
	// ctx is used in place of those of the kernel's requests, which any signal to restic interrupts.
	ctx    context.Context
	bucket *Bucket
	read   atomic.Int64
	// withheld holds the keys of the objects that have moved to a tier, or need a client's own encryption key.
	withheld sync.Map
	failed   atomic.Pointer[error]

	mu sync.Mutex
	// listings holds the folders that were used last, by their prefixes. restic finishes one folder before it starts the next.
	listings *lru.Cache
}

// Show mounts a bucket on a folder for as long as work takes. It returns the bytes that were read from the bucket, and
// the objects that it had to leave out, because a client has encrypted them with its own key.
func Show(ctx context.Context, bucket *Bucket, dir string, work func() error) (read int64, withheld []string, _ error) {
	v := &view{ctx: ctx, bucket: bucket, listings: lru.New(deepest + 8)}
	server, err := fs.Mount(dir, &folder{view: v}, &fs.Options{MountOptions: fuse.MountOptions{
		DirectMountStrict: true, FsName: "keelson-bucket", MaxWrite: 1 << 20, DisableReadDirPlus: true, DisableSplice: true,
	}})
	if err != nil {
		return 0, nil, err
	}
	err = work()
	if failed := v.failed.Load(); failed != nil {
		err = fmt.Errorf("reading the bucket: %w", *failed)
	}
	for key := range v.withheld.Range {
		withheld = append(withheld, key.(string))
	}
	return v.read.Load(), withheld, errors.Join(err, server.Unmount())
}

// fail keeps the first cause, of which restic would learn only that there was an error.
func (v *view) fail(err error) syscall.Errno {
	v.failed.CompareAndSwap(nil, &err)
	return syscall.EIO
}

func (v *view) list(prefix string) (listing, syscall.Errno) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if known, ok := v.listings.Get(prefix); ok {
		return known.(listing), 0
	} else if v.failed.Load() != nil {
		return nil, syscall.EIO
	}
	found, err := v.readFolder(prefix)
	if err != nil {
		return nil, v.fail(err)
	}
	v.listings.Add(prefix, found)
	return found, 0
}

type folder struct {
	fs.Inode
	*view
	prefix string
}

func (e *entry) mode() uint32 {
	if e.version.Load() == nil {
		return fuse.S_IFDIR
	}
	return fuse.S_IFREG
}

// inode follows from the key, so that restic need not store an unchanged folder again. The generation tells two keys apart that
// share a number.
func (e *entry) inode() fs.StableAttr {
	sum := sha256.Sum256([]byte(e.key))
	return fs.StableAttr{Mode: e.mode(), Ino: binary.BigEndian.Uint64(sum[:])>>2 + 2, Gen: binary.BigEndian.Uint64(sum[8:])}
}

func (f *folder) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	found, errno := f.list(f.prefix)
	entries := make([]fuse.DirEntry, 0, len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		entries = append(entries, fuse.DirEntry{Name: name, Mode: found[name].mode(), Ino: found[name].inode().Ino})
	}
	return fs.NewListDirStream(entries), errno
}

func (f *folder) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	found, errno := f.list(f.prefix)
	switch e := found[name]; {
	case errno != 0:
		return nil, errno
	case e == nil || e.vanished.Load():
		return nil, syscall.ENOENT
	case e.mode() == fuse.S_IFDIR:
		return f.NewInode(ctx, &folder{view: f.view, prefix: e.key}, e.inode()), 0
	default:
		e.describe(&out.Attr)
		return f.NewInode(ctx, &file{view: f.view, entry: e}, e.inode()), 0
	}
}

type file struct {
	fs.Inode
	*view
	*entry
}

func (e *entry) describe(attr *fuse.Attr) {
	now := e.version.Load()
	attr.Mode, attr.Nlink, attr.Size = 0o644, 1, uint64(now.size)
	attr.SetTimes(nil, &now.modified, &now.modified)
}

func (f *file) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(&out.Attr)
	return 0
}

func answer(into, value []byte) (uint32, syscall.Errno) {
	if copy(into, value) < len(value) {
		return uint32(len(value)), syscall.ERANGE
	}
	return uint32(len(value)), 0
}

func (f *file) Listxattr(_ context.Context, into []byte) (uint32, syscall.Errno) {
	return answer(into, []byte(Attribute+"\x00"))
}

func (f *file) Getxattr(_ context.Context, name string, into []byte) (uint32, syscall.Errno) {
	if name != Attribute {
		return 0, syscall.ENODATA
	}
	return answer(into, f.version.Load().attribute)
}

// Open sends the one request that brings the contents and their metadata, so the two are of the same version.
func (f *file) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	object, err := f.bucket.s3.GetObject(f.ctx, &s3.GetObjectInput{Bucket: f.bucket.name, Key: &f.key})
	if err == nil {
		if err = f.update(f.ctx, f.bucket, headersOf(object.ResultMetadata)); err != nil {
			_ = object.Body.Close()
		}
	}
	if statusOf(err) == http.StatusNotFound {
		f.vanished.Store(true)
		return nil, 0, syscall.ENOENT
	} else if err != nil {
		return nil, 0, f.fail(fmt.Errorf("the object %q: %w", f.key, err))
	}
	return &contents{file: f, body: object.Body, size: f.version.Load().size}, fuse.FOPEN_DIRECT_IO, 0
}

// contents is an open file, which can be read only from start to end.
type contents struct {
	file         *file
	body         io.ReadCloser
	size, offset int64
}

func (c *contents) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if offset != c.offset {
		return nil, syscall.ESPIPE
	}
	n, err := io.ReadFull(c.body, into[:min(int64(len(into)), c.size-offset)])
	if err != nil {
		return nil, c.file.fail(fmt.Errorf("the object %q: %w", c.file.key, err))
	}
	c.offset += int64(n)
	c.file.read.Add(int64(n))
	return fuse.ReadResultData(into[:n]), 0
}

func (c *contents) Release(context.Context) syscall.Errno { return fs.ToErrno(c.body.Close()) }
