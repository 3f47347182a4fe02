// Package folder owns the lab's folders on the host: it marks them, locks them, and
// fills caches so that an interrupted build leaves nothing that looks finished.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const marker = ".keelson-lab"

// Owned is a folder that carries the lab's mark. Nothing else is ever emptied.
type Owned struct{ path string }

// Claim marks a missing or empty folder as the lab's, and refuses one that holds other files.
func Claim(path string) (Owned, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Owned{}, err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return Owned{}, err
	}
	// The kernel reports a loop device's file by its resolved path.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return Owned{}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return Owned{}, err
	}
	if _, err := os.Stat(filepath.Join(path, marker)); err == nil {
		return Owned{path}, nil
	}
	if len(entries) > 0 {
		return Owned{}, fmt.Errorf("%s holds files that the lab did not make: name an empty folder", path)
	}
	return Owned{path}, os.WriteFile(filepath.Join(path, marker), nil, 0o600)
}

// Path joins elements to the folder's path.
func (o Owned) Path(elem ...string) string {
	return filepath.Join(append([]string{o.path}, elem...)...)
}

// Lock takes the folder for this caller. It calls waiting once if another has it.
func (o Owned) Lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	return Lock(ctx, o.Path(marker), waiting)
}

// Empty removes everything but the mark, on which others may be waiting for the lock.
func (o Owned) Empty(except ...string) error {
	entries, err := os.ReadDir(o.path)
	for _, entry := range entries {
		if entry.Name() != marker && !slices.Contains(except, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(o.Path(entry.Name())))
		}
	}
	return err
}

// Cached returns the subfolder of that name, having build fill it first if it is missing.
func (o Owned) Cached(ctx context.Context, name string, build func(dir string) error) (string, error) {
	dir := o.Path(name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	unlock, err := Lock(ctx, dir+".lock", func() {})
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	// Root filesystems hold set-user-ID programs, which other users must not reach.
	if err := os.Mkdir(partial, 0o700); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", errors.Join(err, os.RemoveAll(partial))
	}
	return dir, os.Rename(partial, dir)
}

// Lock holds an exclusive lock on a file until unlock is called or the process ends.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for first := true; ; first = false {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}
