package controller

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/systems"
)

// mostCopies bounds the jobs that run at once.
const mostCopies = 8

// copier fills a volume from another volume or from a snapshot:
//
//	source ── a read-only volume beside it, made at once ── job ── the new volume
type copier struct {
	*Server
	source, target handle.Handle
}

// needsCopy reports whether a volume must be filled by a job.
func needsCopy(source, target handle.Handle, parent *systems.Parent, readOnly bool) bool {
	_, views := parent.Volumes.(driver.SnapshotViewer)
	return source.Cluster != target.Cluster || source.Parent != target.Parent || (views && !readOnly)
}

func (c copier) doing() string {
	return fmt.Sprintf("Copying from %s in %s", c.source.Name, c.source.Parent)
}

// view is the read-only volume from which the job reads.
func (c copier) view() handle.Handle {
	h := c.source
	h.Snapshot, h.Name = false, handle.Name("source of "+c.target.Name, false)
	return h
}

// start takes the source's contents at once, even if the job has to wait for its turn.
func (c copier) start(ctx context.Context, job string, _ driver.VolumeRequest, makeTarget func(int64) (mover.Volume, error)) error {
	source, err := c.View(ctx, c.view(), c.source)
	if err != nil {
		return err
	}
	target, err := makeTarget(source.Size)
	if err != nil {
		return err
	}
	c.starting.Lock()
	defer c.starting.Unlock()
	if active, err := c.Mover.Active(ctx); err != nil {
		return heldUp(c, err)
	} else if copies := len(slices.DeleteFunc(active, hasOwnLimit)); copies >= mostCopies {
		return waitingFor(c, "waiting for one of %d other copies to finish", copies)
	}
	if err := c.Mover.Start(ctx, mover.Job{Name: job, Command: mover.Copy, Volumes: []mover.Volume{source, target}}); err != nil {
		return heldUp(c, err)
	}
	return nil
}

func hasOwnLimit(job map[string]string) bool {
	return targets.IsOnTarget(job) || job[mover.LabelMirror] != ""
}

func (c copier) release(ctx context.Context) error { return c.Erase(ctx, c.view()) }
