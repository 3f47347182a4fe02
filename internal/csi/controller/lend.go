package controller

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/systems"
)

func lend(parent *systems.Parent, role mover.Role, h handle.Handle, volume driver.Volume) mover.Volume {
	return mover.Volume{Role: role, Handle: h, Size: max(volume.Size, mebibyte), Attributes: parent.Attributes(volume)}
}

// View makes a read-only volume for a job, which shows what a snapshot or a volume beside it holds now. It copies nothing.
func (s *Server) View(ctx context.Context, view, source handle.Handle) (mover.Volume, error) {
	return s.makeForJob(ctx, mover.Source, view, driver.VolumeRequest{Source: &driver.Source{Name: source.Name, Snapshot: source.Snapshot}, ReadOnly: true})
}

// Scratch makes an empty volume for a job.
func (s *Server) Scratch(ctx context.Context, h handle.Handle, size int64) (mover.Volume, error) {
	return s.makeForJob(ctx, mover.Target, h, driver.VolumeRequest{Size: size})
}

func (s *Server) makeForJob(ctx context.Context, role mover.Role, h handle.Handle, request driver.VolumeRequest) (mover.Volume, error) {
	parent, err := s.Systems.Parent(ctx, h.Kind, h.Parent)
	if err == nil && request.Source != nil {
		_, err = snapshotsOf(parent)
	}
	if err == nil {
		_, err = serving(ctx, parent)
	}
	if err != nil {
		return mover.Volume{}, err
	}
	request.Name, request.Claim = h.Name, unfinished
	volume, err := parent.Volumes.Create(ctx, request)
	return lend(parent, role, h, volume), err
}

// Erase erases a volume from View or Scratch, if it exists.
func (s *Server) Erase(ctx context.Context, h handle.Handle) error {
	parent, err := s.Systems.Parent(ctx, h.Kind, h.Parent)
	if errors.Is(err, systems.ErrNoParent) {
		return nil
	} else if err != nil {
		return systems.IgnoreAbsent(err)
	}
	return erase(ctx, parent, h.Name)
}

// erase deletes a volume that nobody could want back. If it is cut short, the volume stays in the trash as any other.
func erase(ctx context.Context, parent *systems.Parent, name string) error {
	if err := parent.Volumes.Delete(ctx, name); err != nil || parent.Trash == nil {
		return err
	}
	trash, err := parent.Trash.Trash(ctx)
	if i := slices.IndexFunc(trash, func(d driver.Deleted) bool { return d.Name == name }); i >= 0 {
		return parent.Trash.Erase(ctx, trash[i])
	}
	return err
}
