package controller

import (
	"cmp"
	"context"
	"slices"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
)

// These calls are CSI's group controller service, which serves Kubernetes' VolumeGroupSnapshots.

func (s *Server) GroupControllerGetCapabilities(context.Context, *spec.GroupControllerGetCapabilitiesRequest) (*spec.GroupControllerGetCapabilitiesResponse, error) {
	return &spec.GroupControllerGetCapabilitiesResponse{Capabilities: []*spec.GroupControllerServiceCapability{{
		Type: &spec.GroupControllerServiceCapability_Rpc{Rpc: &spec.GroupControllerServiceCapability_RPC{
			Type: spec.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT,
		}},
	}}}, nil
}

func (s *Server) CreateVolumeGroupSnapshot(ctx context.Context, req *spec.CreateVolumeGroupSnapshotRequest) (*spec.CreateVolumeGroupSnapshotResponse, error) {
	if err := cmp.Or(plugin.Require("name", req.Name), plugin.Require("source volume", len(req.SourceVolumeIds)), checkSnapshotParameters(req.Parameters)); err != nil {
		return nil, err
	}
	volumes := slices.Compact(slices.Sorted(slices.Values(req.SourceVolumeIds)))
	if len(volumes) > mostInGroup {
		return nil, status.Errorf(codes.InvalidArgument, "a group has at most %d volumes", mostInGroup)
	}
	group, err := s.describeGroup(ctx, handle.Name(req.Name, true), volumes)
	return &spec.CreateVolumeGroupSnapshotResponse{GroupSnapshot: group}, err
}

func (s *Server) describeGroup(ctx context.Context, group string, volumes []string) (*spec.VolumeGroupSnapshot, error) {
	snapshots, _, err := s.TakeGroup(ctx, group, volumes)
	if err != nil {
		return nil, toStatus(err)
	}
	return &spec.VolumeGroupSnapshot{GroupSnapshotId: group, Snapshots: snapshots, CreationTime: snapshots[0].CreationTime, ReadyToUse: true}, nil
}

func (s *Server) GetVolumeGroupSnapshot(ctx context.Context, req *spec.GetVolumeGroupSnapshotRequest) (*spec.GetVolumeGroupSnapshotResponse, error) {
	if err := plugin.Require("group snapshot ID", req.GroupSnapshotId); err != nil {
		return nil, err
	} else if handle.Name(req.GroupSnapshotId, true) != req.GroupSnapshotId {
		return nil, errUnknown
	}
	note, err := s.readGroup(ctx, req.GroupSnapshotId)
	if err != nil {
		return nil, toStatus(err)
	} else if note == nil || note.Data[groupConsistency] == "" {
		return nil, status.Error(codes.NotFound, "this Kubernetes cluster has no record of the group. Import its snapshots one by one")
	}
	group, err := s.describeGroup(ctx, req.GroupSnapshotId, strings.Fields(note.Data[groupVolumes]))
	return &spec.GetVolumeGroupSnapshotResponse{GroupSnapshot: group}, err
}

func (s *Server) DeleteVolumeGroupSnapshot(ctx context.Context, req *spec.DeleteVolumeGroupSnapshotRequest) (*spec.DeleteVolumeGroupSnapshotResponse, error) {
	if err := plugin.Require("group snapshot ID", req.GroupSnapshotId); err != nil {
		return nil, err
	} else if handle.Name(req.GroupSnapshotId, true) != req.GroupSnapshotId {
		return &spec.DeleteVolumeGroupSnapshotResponse{}, nil
	}
	// These are deleted even if the group's note has been lost.
	for _, id := range req.SnapshotIds {
		if _, err := s.DeleteSnapshot(ctx, &spec.DeleteSnapshotRequest{SnapshotId: id}); err != nil {
			return nil, err
		}
	}
	return &spec.DeleteVolumeGroupSnapshotResponse{}, toStatus(s.DropGroup(ctx, req.GroupSnapshotId))
}
