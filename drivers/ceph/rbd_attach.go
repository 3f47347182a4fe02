package ceph

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/writer"
)

const (
	// fenceLasts is as good as for ever, and still fits Ceph's 32-bit seconds.
	fenceLasts = 20 * 365 * 24 * time.Hour
	// fenceLingers covers requests that a client had sent before it ended.
	fenceLingers = time.Minute
)

// fenceRecord is written before the fence goes up, so that no fence is ever forgotten.
type fenceRecord struct {
	Node      string   `json:"node"`
	Addresses []string `json:"addresses"`
}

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
		if err := v.fenceHolder(conn, image); err != nil {
			return err
		}
		id = rand.Text()
		return image.Attach(writer.Attachment{ID: id, Node: node})
	})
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
		return v.fenceHolder(conn, image)
	}))
}

// fenceHolder locks out the client of an attachment that has ended, if it has not let go by itself.
func (s *system) fenceHolder(conn *rados.Conn, image writer.Image) error {
	holder, err := image.Holder()
	if err != nil || holder == nil {
		return err
	}
	if err := s.do(setRecord("fence/"+holder.ID, fenceRecord{Node: holder.Node, Addresses: holder.Addresses})); err != nil {
		return err
	}
	if err := writer.Blocklist(conn, holder.Addresses, fenceLasts); err != nil {
		return err
	}
	return image.Break(holder)
}

// Fences implements driver.Fencer.
func (s *system) Fences(_ context.Context, c *driver.Cluster) ([]driver.Fence, error) {
	if _, err := s.aim(c); err != nil {
		return nil, err
	}
	all, err := s.records()
	if err != nil {
		return nil, err
	}
	var fences []driver.Fence
	for _, attachment := range slices.Sorted(slices.Values(all.under("fence/"))) {
		record, err := recordOf[fenceRecord](all, "fence/"+attachment)
		if err != nil {
			return nil, err
		}
		fences = append(fences, driver.Fence{Attachment: attachment, Node: record.Node})
	}
	return fences, nil
}

// Lift implements driver.Fencer.
func (s *system) Lift(_ context.Context, _ *driver.Cluster, fence driver.Fence) error {
	all, err := s.records()
	if err != nil {
		return err
	}
	record, err := recordOf[fenceRecord](all, "fence/"+fence.Attachment)
	if err != nil || record == nil {
		return err
	}
	if err := s.link.Use(func(conn *rados.Conn) error { return writer.Blocklist(conn, record.Addresses, fenceLingers) }); err != nil {
		return err
	}
	return s.do(removeRecord("fence/" + fence.Attachment))
}
