package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"
	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/deferred"
)

var imageOptions = []client.Option{
	// With no cache, a write is acknowledged only when every OSD has it.
	{Name: "rbd_cache", Value: "false"},
	// The loop device turns a request to write zeros into a discard, which must then not be optional.
	{Name: "rbd_skip_partial_discard", Value: "false"},
	// This one delays writes in order to merge them, which the kernel above has already done.
	{Name: "rbd_io_scheduler", Value: "none"},
	// Each request has a thread that waits for it, and need not be handed to another.
	{Name: "rbd_non_blocking_aio", Value: "false"},
}

// ServeImage is the userspace client: it reads a driver.Mount from request and serves that image as a
// file until it is asked to end. Each line that it logs says what it is doing, because the last one is
// the cause that a pod is given.
func ServeImage(request io.Reader) error {
	log.SetFlags(0)
	var m driver.Mount
	if json.NewDecoder(request).Decode(&m) != nil {
		return errors.New("this program is started by the agent, which gives it a volume to serve")
	}
	a, err := access.Decode(m.Access)
	if err != nil {
		return err
	}
	// Memory is freed by writing through this process, so it must not be killed for lack of it. This needs
	// CAP_SYS_RESOURCE, and is done without where that is withheld.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0o644)

	log.Print("connecting to the monitors")
	conn, err := client.Dial(context.Background(), targetOf(a), imageOptions...)
	if err != nil {
		return err
	}
	pool := m.Context[access.ContextPool]
	log.Printf("the OSDs of pool %s do not answer this node: they are down or cannot be reached, or the pool is inactive", pool)
	ioctx, err := openPool(conn, m)
	if err != nil {
		return fmt.Errorf("opening pool %s: %w", pool, err)
	}
	// The lock's context gets past a full pool. That of the data's writes must not, or they could fill a disk to its last block.
	lockContext, err := openPool(conn, m)
	if err != nil {
		return err
	}
	lock, err := recordOf(lockContext, m)
	if err == nil {
		err = lock.Acquire(conn, attachmentOf(m), "")
	}
	if err != nil {
		return fmt.Errorf("becoming the volume's writer: %w", err)
	}
	var image openedImage
	if m.ReadOnly {
		image, err = openReadOnly(m, ioctx)
	} else if err = checkRoom(conn, m); errors.Is(err, driver.ErrFull) {
		image, err = openInFullPool(m, ioctx, lockContext)
	} else if err == nil {
		image, err = openImage(ioctx, m.Name)
	}
	if err != nil {
		return errors.Join(err, lock.Release(attachmentOf(m)))
	}
	if err := setMark(m, throttlesFile); err != nil {
		return err
	}
	file := &imageFile{image: image, reads: newThrottle(), writes: newThrottle()}
	go file.followLimits(m)
	if err := serve(fuseDir(m), file); err != nil {
		return err
	}
	quiet, err := image.close()
	if !quiet {
		// The lock stays, so that this client is fenced before another writes.
		return err
	}
	return errors.Join(err, lock.Release(attachmentOf(m)))
}

// closeImage takes nil too. It gives up on a full pool, where removing the image's watch waits for room. The
// image has no cache, so that loses nothing.
func closeImage(image *rbd.Image) error {
	if image == nil {
		return nil
	}
	closed := make(chan error, 1)
	go func() { closed <- image.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(stopGrace / 3):
		return errors.New("closing the image takes too long")
	}
}

// serve returns once it has been asked to end and no request is running or can start.
func serve(dir string, file *imageFile) error {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTERM)
	root := &fs.Inode{}
	never := time.Duration(0)
	_, err := fs.Mount(dir, root, &fs.Options{
		MountOptions: fuse.MountOptions{
			DirectMountStrict: true, FsName: "keelson", Name: "keelson", DisableXAttrs: true,
			MaxWrite: largestRequest, MaxBackground: 128, ExtraCapabilities: fuse.CAP_ASYNC_DIO,
		},
		AttrTimeout: &never,
		OnAdd: func(ctx context.Context) {
			root.AddChild(blockdev.VolumeFile, root.NewPersistentInode(ctx, file, fs.StableAttr{Mode: syscall.S_IFREG}), false)
		},
	})
	if err != nil {
		return fmt.Errorf("mounting FUSE: %w", err)
	}
	log.Print("serving")
	<-asked
	file.running.Lock()
	return nil
}

// largestRequest is the most bytes that the kernel reads or writes at once.
const largestRequest = 1 << 20

// imageFile is an RBD image as a FUSE file.
type imageFile struct {
	fs.Inode
	image deferred.Image

	reads, writes throttle
	// running is read-locked by each request.
	running sync.RWMutex
}

var _ interface {
	fs.NodeOpener
	fs.NodeGetattrer
	fs.NodeReader
	fs.NodeWriter
	fs.NodeFsyncer
	fs.NodeAllocater
} = (*imageFile)(nil)

// do runs one request. A client that has been fenced ends, so that it stays dead when the fence is lifted.
func (f *imageFile) do(request func() error) syscall.Errno {
	f.running.RLock()
	defer f.running.RUnlock()
	err := request()
	switch code := client.Errno(err); {
	case err == nil:
		return 0
	case code == syscall.ESHUTDOWN:
		log.Fatal("this node has been fenced off the volume")
	case code == syscall.ENOSPC, code == syscall.EDQUOT:
		return syscall.ENOSPC
	}
	return syscall.EIO
}

func (f *imageFile) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO | fuse.FOPEN_PARALLEL_DIRECT_WRITES, 0
}

func (f *imageFile) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return f.do(func() (err error) {
		out.Mode = 0o600
		out.Size, err = f.image.GetSize()
		return err
	})
}

func (f *imageFile) Read(_ context.Context, _ fs.FileHandle, buffer []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	f.reads.await(len(buffer))
	var n int
	code := f.do(func() (err error) {
		if n, err = f.image.ReadAt(buffer, offset); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return fuse.ReadResultData(buffer[:n]), code
}

func (f *imageFile) Write(_ context.Context, _ fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	f.writes.await(len(data))
	var n int
	code := f.do(func() (err error) {
		n, err = f.image.WriteAt(data, offset)
		return err
	})
	return uint32(n), code
}

func (f *imageFile) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	return f.do(f.image.Flush)
}

func (f *imageFile) Allocate(_ context.Context, _ fs.FileHandle, offset, size uint64, mode uint32) syscall.Errno {
	if mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0 {
		return syscall.EOPNOTSUPP
	}
	return f.do(func() error {
		// librbd counts a discard's bytes in a C int.
		for end := offset + size; offset < end; offset += 1 << 30 {
			if _, err := f.image.Discard(offset, min(end-offset, 1<<30)); err != nil {
				return err
			}
		}
		return nil
	})
}

// openedImage is an image and the way to close it.
type openedImage struct {
	deferred.Image
	// close reports whether it is certain that no write is still on its way.
	close func() (quiet bool, err error)
}

func openImage(io *rados.IOContext, name string) (openedImage, error) {
	image, err := rbd.OpenImage(io, name, rbd.NoSnapshot)
	if err != nil {
		return openedImage{}, fmt.Errorf("opening the image: %w", err)
	}
	return openedImage{Image: image, close: func() (bool, error) { return true, closeImage(image) }}, nil
}

// openReadOnly sets no watch, and so works in a full pool too.
func openReadOnly(m driver.Mount, io *rados.IOContext) (openedImage, error) {
	image, err := rbd.OpenImageReadOnly(io, m.Name, rbd.NoSnapshot)
	if err != nil {
		return openedImage{}, fmt.Errorf("opening the image: %w", err)
	}
	opened := openedImage{Image: image, close: func() (bool, error) { return true, closeImage(image) }}
	if m.Scratch {
		opened.Image = deferred.Scratch(image)
	}
	return opened, nil
}

// openInFullPool opens an image twice. Reads use fullTry, which gets past a full pool. Writes use io, on which
// even opening waits for room.
func openInFullPool(m driver.Mount, io, fullTry *rados.IOContext) (openedImage, error) {
	if err := setMark(m, deferringFile); err != nil {
		return openedImage{}, err
	}
	reader, err := rbd.OpenImage(fullTry, m.Name, rbd.NoSnapshot)
	if err != nil {
		return openedImage{}, fmt.Errorf("opening the image: %w", err)
	}
	writes := deferred.New(reader, func() bool { return hasMark(m, deferringFile) })
	// Whoever takes an image out of one of these closes it.
	var forReads, forWrites atomic.Pointer[rbd.Image]
	forReads.Store(reader)
	go func() {
		target, err := rbd.OpenImage(io, m.Name, rbd.NoSnapshot)
		if err != nil {
			log.Fatalf("opening the image for writing: %v", err)
		}
		forWrites.Store(target)
		if caughtUp, err := writes.CatchUp(target); err != nil {
			log.Fatalf("writing what mounting had deferred: %v", err)
		} else if caughtUp {
			// Failing to remove its watch harms nothing.
			_ = closeImage(forReads.Swap(nil))
		}
	}()
	return openedImage{Image: writes, close: func() (bool, error) {
		quiet, err := writes.Abandon(), closeImage(forReads.Swap(nil))
		if quiet && err == nil {
			err = closeImage(forWrites.Swap(nil))
		}
		return quiet, err
	}}, nil
}
