package controller

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/timestamppb"

	"keelson.dev/keelson/internal/csi"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
)

// CreateSnapshot implements the CSI call.
func (s *Server) CreateSnapshot(ctx context.Context, req *spec.CreateSnapshotRequest) (*spec.CreateSnapshotResponse, error) {
	if err := csi.Require(csi.Has("name", req.Name), csi.Has("source volume", req.SourceVolumeId)); err != nil {
		return nil, err
	}
	response := &spec.CreateSnapshotResponse{}
	return response, s.with(ctx, req.SourceVolumeId, false, func(volume handle.Handle, parent *systems.Parent) error {
		h := volume
		h.Snapshot, h.Name = true, handle.Name(req.Name, true)
		release, err := s.locks.Acquire(h.Name)
		if err != nil {
			return err
		}
		defer release()
		if state, err := serving(ctx, parent); err != nil {
			return err
		} else if state.Unusable != nil {
			return state.Unusable
		}
		snapshot, err := parent.Volumes.CreateSnapshot(ctx, volume.Name, h.Name)
		response.Snapshot = &spec.Snapshot{
			SnapshotId: h.String(), SourceVolumeId: req.SourceVolumeId, SizeBytes: snapshot.Size,
			CreationTime: timestamppb.New(snapshot.Created), ReadyToUse: true,
		}
		return err
	})
}

// DeleteSnapshot implements the CSI call.
func (s *Server) DeleteSnapshot(ctx context.Context, req *spec.DeleteSnapshotRequest) (*spec.DeleteSnapshotResponse, error) {
	if err := csi.Require(csi.Has("snapshot ID", req.SnapshotId)); err != nil {
		return nil, err
	}
	return &spec.DeleteSnapshotResponse{}, unlessUnknown(s.with(ctx, req.SnapshotId, true, func(h handle.Handle, parent *systems.Parent) error {
		return parent.Volumes.DeleteSnapshot(ctx, h.Name)
	}))
}
