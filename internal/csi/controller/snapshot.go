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
	source, err := parseHandle(req.SourceVolumeId, false)
	if err != nil {
		return nil, err
	}
	leave, err := s.bursts.join(ctx, req.SourceVolumeId, func() (func(), error) { return s.lockForSnapshots(ctx, source) })
	if err != nil {
		return nil, cmp.Or(status.FromContextError(ctx.Err()).Err(), err)
	}
	defer leave()
	response := &spec.CreateSnapshotResponse{}
	return response, s.inParent(ctx, source, func(volume handle.Handle, parent *systems.Parent) error {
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

// lockForSnapshots waits for earlier snapshots for as long as they take. A refusal would cost several writes to the API.
func (s *Server) lockForSnapshots(ctx context.Context, volume handle.Handle) (release func(), _ error) {
	done, err := s.snapshotting.Take(ctx, volume.String())
	if err != nil {
		return nil, err
	}
	unlock, err := s.lock(ctx, volume)
	if err != nil {
		done()
		return nil, err
	}
	return func() {
		unlock()
		done()
	}, nil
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
