package task

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/mover/device"
)

var rsyncOptions = []string{
	"--archive", "--hard-links", "--acls", "--xattrs", "--sparse", "--numeric-ids",
	// A pod that follows another finds its temporary files.
	"--delete",
	// A file may change twice within a second, and keep its size.
	"--modify-window=-1",
	// The node labels a mount itself, ACLs have their own option, and the others belong to the storage systems.
	"--filter=-x security.selinux", "--filter=-x system.*", "--filter=-x ceph.*", "--filter=-x trusted.*",
	"--info=progress2", "--outbuf=N",
}

var percentInProgress = regexp.MustCompile(` (\d+)% `)

// copyFiles goes on from wherever an earlier copy has stopped.
func copyFiles(ctx context.Context, from, to string, report *progress) error {
	if err := removeOutdated(from, to); err != nil {
		return err
	}
	rsync := exec.CommandContext(ctx, "rsync", append(rsyncOptions, from+"/", to+"/")...)
	rsync.Stderr = os.Stderr
	out, err := rsync.StdoutPipe()
	if err != nil {
		return err
	}
	if err := rsync.Start(); err != nil {
		return err
	}
	// Each report ends in a carriage return. rsync counts the files while it copies, so the figure can fall.
	for reports := bufio.NewReader(out); err == nil; {
		var line string
		line, err = reports.ReadString('\r')
		if found := percentInProgress.FindStringSubmatch(line); found != nil {
			percent, _ := strconv.ParseInt(found[1], 10, 64) // The pattern admits only numbers.
			report.set(percent)
		}
	}
	if err := rsync.Wait(); err != nil {
		return fmt.Errorf("rsync: %w. If the quota is exceeded, ask for a larger claim", err)
	}
	report.say("100% copied, and being flushed")
	return flush(ctx, to)
}

// removeOutdated makes room in the target, whose quota would not hold a large file twice while rsync replaced it.
func removeOutdated(from, to string) error {
	return filepath.WalkDir(to, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		have, err := entry.Info()
		if err != nil {
			return err
		}
		want, err := os.Lstat(filepath.Join(from, strings.TrimPrefix(path, to)))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || (err == nil && (want.Size() != have.Size() || !want.ModTime().Equal(have.ModTime()))) {
			return os.Remove(path)
		}
		return err
	})
}

// flush makes a copy outlast the loss of its node. It goes file by file, since FUSE does not pass syncfs on.
func flush(ctx context.Context, dir string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * device.Requests)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			group.Go(func() error {
				file, err := os.Open(path)
				if err != nil {
					return err
				}
				return errors.Join(file.Sync(), file.Close())
			})
		}
		return errors.Join(err, ctx.Err())
	})
	if failed := group.Wait(); failed != nil {
		return failed
	}
	return err
}
