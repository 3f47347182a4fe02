package restic

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Saving says how to back up a folder.
type Saving struct {
	Tags []string
	// Parent is the snapshot whose unchanged files are not read again. Without one, every file is read.
	Parent string
	// Live is true if files may vanish meanwhile.
	Live bool
}

// Save backs up a folder. It returns the new snapshot's ID, and the size of the files that it had to read. A file that cannot
// be read makes it fail.
func (r *Repository) Save(ctx context.Context, dir string, s Saving) (id string, read int64, _ error) {
	args := []string{"backup", dir, "--json", "--verbose=2", "--host", Host, "--no-scan", "--read-concurrency", "4"}
	for _, tag := range s.Tags {
		args = append(args, "--tag", tag)
	}
	if s.Parent == "" {
		args = append(args, "--force")
	} else {
		args = append(args, "--parent", s.Parent)
	}
	type message struct {
		Type       string `json:"message_type"`
		Action     string `json:"action"`
		Item       string `json:"item"`
		Bytes      int64  `json:"bytes_done"`
		SnapshotID string `json:"snapshot_id"`
	}
	var unread error
	err := r.run(ctx, eachMessage(func(m message) {
		switch {
		case m.Type == "summary":
			id = m.SnapshotID
		case m.Type == "status":
			r.Say(fmt.Sprintf("%d MiB done, and %d MiB uploaded", m.Bytes>>20, r.Uploaded()>>20))
		case m.Action == "new" || m.Action == "modified":
			if info, err := os.Lstat(m.Item); err == nil && info.Mode().IsRegular() {
				read += info.Size()
			}
		}
	}), func(c complaint) {
		if _, err := os.Lstat(c.Item); c.Item != "" && unread == nil && (!s.Live || !errors.Is(err, fs.ErrNotExist)) {
			unread = errors.New(c.String())
		}
	}, args...)
	if failed, ok := errors.AsType[*failure](err); ok && failed.code == exitIncomplete && (s.Live || unread != nil) {
		err = unread
	}
	if err == nil && id == "" {
		err = errors.New("restic has not named the snapshot that it made")
	}
	return id, read, err
}

// Has reports whether the repository has a snapshot.
func (r *Repository) Has(ctx context.Context, id string) (bool, error) {
	snapshots, err := r.names(ctx, "snapshots")
	return slices.Contains(snapshots, id), err
}

// File is an entry of a snapshot.
type File struct {
	Type     string    `json:"type"`
	Name     string    `json:"name"`
	Modified time.Time `json:"mtime"`
}

// EachFile lists a snapshot's regular files.
func (r *Repository) EachFile(ctx context.Context, id string, use func(File)) error {
	return r.run(ctx, eachMessage(func(file File) {
		if file.Type == "file" {
			use(file)
		}
	}), nil, "ls", "--json", id)
}

// Stream reads the regular files below one folder of a snapshot, in the order of their names. restic checks each piece against
// its SHA-256.
func (r *Repository) Stream(ctx context.Context, id, dir string, use func(*tar.Header, io.Reader) error) error {
	return r.run(ctx, func(output io.Reader) error {
		for archive := tar.NewReader(output); ; {
			header, err := archive.Next()
			if err == nil && header.Typeflag == tar.TypeReg {
				err = use(header, archive)
			}
			if err == io.EOF {
				return nil
			} else if err != nil {
				return err
			}
		}
	}, nil, "dump", id+":"+dir, "/", "--archive", "tar")
}

// Restore puts a snapshot's files below a folder, and goes on from wherever an earlier call has stopped.
func (r *Repository) Restore(ctx context.Context, id, into string, verify bool) error {
	args := []string{"restore", id, "--json", "--target", into, "--sparse"}
	// The node labels a mount itself, and the others belong to the storage systems.
	for _, attribute := range []string{"security.selinux", "system.nfs4*", "ceph.*", "trusted.*", "glusterfs.*"} {
		args = append(args, "--exclude-xattr", attribute)
	}
	if verify {
		args = append(args, "--verify")
	}
	type message struct {
		Done float64 `json:"percent_done"`
	}
	return r.run(ctx, eachMessage(func(m message) {
		if m.Done > 0 {
			r.Say(fmt.Sprintf("%.0f%% restored", 100*m.Done))
		}
	}), nil, args...)
}

// Forget removes the snapshots that have a tag.
func (r *Repository) Forget(ctx context.Context, tag string) error {
	var snapshots []struct{ ID string }
	read := func(output io.Reader) error { return json.NewDecoder(output).Decode(&snapshots) }
	if err := r.run(ctx, read, nil, "snapshots", "--json", "--no-lock", "--tag", tag); err != nil || len(snapshots) == 0 {
		return err
	}
	var ids []string
	for _, snapshot := range snapshots {
		ids = append(ids, snapshot.ID)
	}
	return r.Drop(ctx, ids...)
}

// Drop removes snapshots, and leaves their data to Prune.
func (r *Repository) Drop(ctx context.Context, ids ...string) error {
	return r.run(ctx, nil, nil, append([]string{"forget"}, ids...)...)
}

// KeepLast removes all but the newest snapshots with each set of tags.
func (r *Repository) KeepLast(ctx context.Context, count int) error {
	return r.run(ctx, nil, nil, "forget", "--group-by", "tags", "--keep-last", fmt.Sprint(count), "--prune")
}

// Prune frees the space that no snapshot needs.
func (r *Repository) Prune(ctx context.Context) error { return r.run(ctx, nil, nil, "prune") }
