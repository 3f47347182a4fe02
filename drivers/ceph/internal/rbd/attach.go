package rbd

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/mirror"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/presence"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
)

// withWriters calls do with a volume's record of its sole writer, and with the seats of the nodes that share it.
func (v *Volumes) withWriters(ctx context.Context, name string, do func(p images.Pool, sole writer.Image, seats []writer.Image) error) error {
	return v.with(ctx, func(p images.Pool) error {
		sole, err := writer.Of(p.IO, name)
		if err != nil {
			return err
		}
		seats, err := sole.Seats()
		if err != nil {
			return err
		}
		return do(p, sole, seats)
	})
}

// requireFree returns a *driver.AttachedError if a record has an attachment. Otherwise it fences the client that a
// Detach which was cut short may have left.
func (v *Volumes) requireFree(ctx context.Context, p images.Pool, records ...writer.Image) error {
	for _, record := range records {
		if current, err := record.Attachment(); err != nil {
			return err
		} else if current != nil {
			return &driver.AttachedError{Node: current.Node}
		}
		if err := fence.LockOut(ctx, v.ceph, p.Conn, p.IO, record, nil); err != nil {
			return err
		}
	}
	return nil
}

func (v *Volumes) Attach(ctx context.Context, name, node string) (id string, err error) {
	err = v.withWriters(ctx, name, func(p images.Pool, sole writer.Image, seats []writer.Image) (err error) {
		id, err = v.attach(ctx, p, name, node, sole, seats)
		return err
	})
	return id, err
}

// AttachShared implements driver.SharedBlockVolumes.
func (v *Volumes) AttachShared(ctx context.Context, name, node string) (id string, err error) {
	err = v.withWriters(ctx, name, func(p images.Pool, sole writer.Image, _ []writer.Image) (err error) {
		id, err = v.attach(ctx, p, name, node, sole.Seat(node), []writer.Image{sole})
		return err
	})
	return id, err
}

// attach enters a node in a record, provided that it and its rivals are free.
func (v *Volumes) attach(ctx context.Context, p images.Pool, name, node string, record writer.Image, rivals []writer.Image) (string, error) {
	if writable, err := mirror.IsWritable(p, name); err != nil || !writable {
		return "", cmp.Or(err, errCopy)
	}
	attachment, err := record.Attachment()
	if err == nil && (attachment == nil || attachment.Node != node) {
		attachment = &writer.Attachment{ID: rand.Text(), Node: node, Since: time.Now().UTC().Truncate(time.Second)}
		if err = v.requireFree(ctx, p, append(rivals, record)...); err == nil {
			err = record.Attach(*attachment)
		}
	}
	if err != nil {
		return "", err
	}
	v.surveySoon(name)
	return attachment.ID, nil
}

// ProbeClient implements driver.ClientProber.
func (v *Volumes) ProbeClient(ctx context.Context, name, node string) (state driver.ClientState, err error) {
	err = v.with(ctx, func(p images.Pool) (err error) {
		state, err = presence.Probe(ctx, p, name, node)
		return err
	})
	return state, client.IgnoreMissing(err)
}

func (v *Volumes) Detach(ctx context.Context, name, node string) error {
	return client.IgnoreMissing(v.withWriters(ctx, name, func(p images.Pool, sole writer.Image, seats []writer.Image) error {
		if node != "" && len(seats) > 0 {
			seats = []writer.Image{sole.Seat(node)}
		}
		for _, record := range append(seats, sole) {
			if err := v.detach(ctx, p, record, node); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (v *Volumes) detach(ctx context.Context, p images.Pool, record writer.Image, node string) error {
	current, err := record.Attachment()
	if err != nil || (current != nil && node != "" && current.Node != node) {
		return err
	}
	if current != nil {
		if err := record.Detach(); err != nil {
			return err
		}
	}
	if err := fence.LockOut(ctx, v.ceph, p.Conn, p.IO, record, current); err != nil {
		return err
	}
	return record.Vacate()
}
