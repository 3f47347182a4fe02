package ceph

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/writer"
)

// Attach implements driver.BlockVolumes.
func (v *images) Attach(_ context.Context, name, node string) (id string, err error) {
	err = v.with(func(conn *rados.Conn, io *rados.IOContext) error {
		image, err := writer.Of(io, name)
		if err != nil {
			return err
		}
		current, err := image.Attachment()
		switch {
		case err != nil:
			return err
		case current != nil && current.Node != node:
			return &driver.AttachedError{Node: current.Node}
		case current != nil:
			id = current.ID
			return nil
		}
		// A Detach may have been cut short.
		if err := v.fenceHolder(conn, image, nil); err != nil {
			return err
		}
		id = rand.Text()
		return image.Attach(writer.Attachment{ID: id, Node: node, Since: time.Now().UTC().Truncate(time.Second)})
	})
	if err == nil {
		v.surveySoon(name)
	}
	return id, err
}

// Detach implements driver.BlockVolumes.
func (v *images) Detach(_ context.Context, name, node string) error {
	return ignoreMissing(v.with(func(conn *rados.Conn, io *rados.IOContext) error {
		image, err := writer.Of(io, name)
		if err != nil {
			return err
		}
		current, err := image.Attachment()
		if err != nil || (current != nil && node != "" && current.Node != node) {
			return err
		}
		if current != nil {
			if err := image.Detach(); err != nil {
				return err
			}
		}
		return v.fenceHolder(conn, image, current)
	}))
}
