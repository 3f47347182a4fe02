package controller

import (
	"cmp"
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/systems"
)

func (s *Server) CreateSnapshot(ctx context.Context, req *spec.CreateSnapshotRequest) (*spec.CreateSnapshotResponse, error) {
	if err := cmp.Or(plugin.Require("name", req.Name), plugin.Require("source volume", req.SourceVolumeId)); err != nil {
		return nil, err
	}
	if err := checkSnapshotParameters(req.Parameters); err != nil {
		return nil, err
	}
	// In a burst, only one snapshot at a time asks for the volume's lock. The others are not refused, which would
	// cost several writes to the API each, and the volume can still be attached or detached in between.
	done, err := s.snapshotting.Take(ctx, req.SourceVolumeId)
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer done()
	response := &spec.CreateSnapshotResponse{}
	return response, s.with(ctx, req.SourceVolumeId, false, func(volume handle.Handle, parent *systems.Parent) error {
		snapshots, err := snapshotsOf(parent)
		if err != nil {
			return err
		}
		if err := s.refuseIfCopy(ctx, volume); err != nil {
			return err
		}
		h := volume
		h.Snapshot, h.Name = true, handle.Name(req.Name, true)
		release, err := s.lock(ctx, h)
		if err != nil {
			return err
		}
		defer release()
		if state, err := serving(ctx, parent); err != nil {
			return err
		} else if state.Unusable != nil {
			return state.Unusable
		}
		snapshot, err := snapshots.CreateSnapshot(ctx, volume.Name, h.Name)
		response.Snapshot = &spec.Snapshot{
			SnapshotId: h.String(), SourceVolumeId: req.SourceVolumeId, SizeBytes: snapshot.Size,
			CreationTime: timestamppb.New(snapshot.Created), ReadyToUse: true,
		}
		return err
	})
}

func (s *Server) DeleteSnapshot(ctx context.Context, req *spec.DeleteSnapshotRequest) (*spec.DeleteSnapshotResponse, error) {
	if err := plugin.Require("snapshot ID", req.SnapshotId); err != nil {
		return nil, err
	}
	return &spec.DeleteSnapshotResponse{}, unlessUnknown(s.with(ctx, req.SnapshotId, true, func(h handle.Handle, parent *systems.Parent) error {
		if snapshots, ok := parent.Volumes.(driver.Snapshots); ok {
			return snapshots.DeleteSnapshot(ctx, h.Name)
		}
		return nil
	}))
}

func snapshotsOf(parent *systems.Parent) (driver.Snapshots, error) {
	snapshots, ok := parent.Volumes.(driver.Snapshots)
	if !ok {
		return nil, status.Errorf(codes.InvalidArgument, "the driver %s has no snapshots or clones", parent.Handle.Object.Spec.Driver)
	}
	return snapshots, nil
}
