package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
)

func (s *Server) ControllerPublishVolume(ctx context.Context, req *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	if err := cmp.Or(plugin.Require("volume ID", req.VolumeId), plugin.Require("node ID", req.NodeId),
		plugin.Require("capability", req.VolumeCapability)); err != nil {
		return nil, err
	}
	response := &spec.ControllerPublishVolumeResponse{}
	return response, s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		if err := unsupportedBy(parent, req.VolumeCapability); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		if err := s.Client.Get(ctx, client.ObjectKey{Name: req.NodeId}, &v1alpha1.NodeAgent{}); apierrors.IsNotFound(err) {
			return status.Errorf(codes.NotFound, "node %s has no %s", req.NodeId, v1alpha1.AgentName)
		} else if err != nil {
			return err
		}
		if _, err := serving(ctx, parent); err != nil {
			return err
		}
		// From here on the volume may hold a user's data, and must never be taken for an orphan.
		if req.VolumeContext[handle.ContextJob] == "" {
			if err := s.refuseIfCopy(ctx, h); err != nil {
				return err
			}
			if err := errors.Join(s.dropPending(ctx, h), s.rebind(ctx, h, parent)); err != nil {
				return err
			}
		}
		if parent.Block == nil {
			_, err := parent.Volumes.Get(ctx, h.Name)
			return err
		}
		response.PublishContext = map[string]string{}
		attach := parent.Block.Attach
		if sharing := sharingOf(req.VolumeCapability); sharing != "" {
			response.PublishContext[plugin.PublishSharing], attach = sharing, parent.Block.(driver.SharedBlockVolumes).AttachShared
		}
		attachment, err := attach(ctx, h.Name, req.NodeId)
		if other := (*driver.AttachedError)(nil); errors.As(err, &other) {
			if err = s.takeFrom(ctx, h, parent.Block, other, req.NodeId); err == nil {
				attachment, err = attach(ctx, h.Name, req.NodeId)
			}
		}
		response.PublishContext[plugin.PublishAttachment] = attachment
		return err
	})
}

func (s *Server) refuseIfCopy(ctx context.Context, h handle.Handle) error {
	copies, err := sites.Copies(ctx, s.Client)
	if mirror := copies[h.Name]; mirror != nil {
		return status.Errorf(codes.FailedPrecondition, "the volume can be used once this site is the primary of the Mirror %s", mirror.Name)
	}
	return err
}

// takeFrom takes the volume from another node only if Kubernetes has no attachment there any more, as
// when one was deleted by force.
func (s *Server) takeFrom(ctx context.Context, h handle.Handle, volumes driver.BlockVolumes, other *driver.AttachedError, node string) error {
	if exists, err := s.hasAttachment(ctx, h, other.Node); err != nil {
		return err
	} else if wanted, err := s.hasAttachment(ctx, h, node); err != nil {
		return err
	} else if exists || !wanted {
		return status.Error(codes.FailedPrecondition, other.Error())
	}
	return volumes.Detach(ctx, h.Name, other.Node)
}

// hasAttachment looks for a VolumeAttachment under the name by which the kubelet, too, finds it.
func (s *Server) hasAttachment(ctx context.Context, h handle.Handle, node string) (bool, error) {
	name := fmt.Sprintf("csi-%x", sha256.Sum256([]byte(h.String()+v1alpha1.CSIDriver+node)))
	err := s.Reader.Get(ctx, client.ObjectKey{Name: name}, &storagev1.VolumeAttachment{})
	return err == nil, client.IgnoreNotFound(err)
}

func (s *Server) ControllerUnpublishVolume(ctx context.Context, req *spec.ControllerUnpublishVolumeRequest) (*spec.ControllerUnpublishVolumeResponse, error) {
	if err := plugin.Require("volume ID", req.VolumeId); err != nil {
		return nil, err
	}
	response := &spec.ControllerUnpublishVolumeResponse{}
	if h, err := parseHandle(req.VolumeId, false); err == nil && h.Kind == v1alpha1.FileVolume {
		return response, nil
	}
	return response, unlessUnknown(s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		return parent.Block.Detach(ctx, h.Name, req.NodeId)
	}))
}
