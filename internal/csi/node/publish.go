package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	mount "k8s.io/mount-utils"

	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/internal/csi"
)

// NodePublishVolume implements the CSI call. The kubelet does not stage again for a pod that follows
// another, so a client that has died is replaced here.
func (s *Server) NodePublishVolume(ctx context.Context, req *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	if err := csi.Require(csi.Has("volume ID", req.VolumeId), csi.Has("target path", req.TargetPath),
		csi.Has("capability", req.VolumeCapability), csi.Has("staging path", req.StagingTargetPath)); err != nil {
		return nil, err
	}
	target, err := s.Paths.mountPoint(req.TargetPath)
	if err != nil {
		return nil, err
	}
	return &spec.NodePublishVolumeResponse{}, s.with(ctx, req.VolumeId, func(ctx context.Context, v *volume) error {
		if v == nil {
			return status.Error(codes.FailedPrecondition, "the volume is not staged on this node")
		}
		mode := req.VolumeCapability.GetAccessMode().GetMode()
		for path := range v.Pods {
			if path != req.TargetPath && !v.Pods[path].Stale && mode == spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER {
				return status.Error(codes.FailedPrecondition, "the volume is ReadWriteOncePod, and another pod has it")
			}
		}
		if attachment := req.PublishContext[csi.PublishAttachment]; attachment != "" && attachment != v.Mount.Attachment {
			// The volume has been elsewhere while this node was cut off, which the kubelet need not have noticed.
			if err := v.takeDown(ctx, true); err != nil {
				return err
			}
			v.Mount.Attachment = attachment
		}
		if err := v.bringUp(ctx); err != nil {
			return err
		}
		if v.Pods[req.TargetPath].Stale {
			if err := mounts.Unmount(target, true); err != nil {
				return err
			}
		}
		if v.Pods == nil {
			v.Pods = map[string]pod{}
		}
		const info = "csi.storage.k8s.io/pod."
		v.Pods[req.TargetPath] = pod{Namespace: req.VolumeContext[info+"namespace"], Name: req.VolumeContext[info+"name"], UID: types.UID(req.VolumeContext[info+"uid"])}
		readOnly := req.Readonly || mode == spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || mode == spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
		if err := v.save(); err != nil {
			return err
		}
		return v.bind(target, readOnly)
	})
}

func (v *volume) bind(target string, readOnly bool) error {
	if mounted, err := mounts.Mounted(target); mounted || err != nil {
		return err
	}
	source, err := v.Staging, os.MkdirAll(filepath.Dir(target), 0o750)
	if err == nil && v.Raw {
		source, err = v.Device, os.WriteFile(target, nil, 0o600)
	} else if err == nil {
		err = os.MkdirAll(target, 0o750)
	}
	if err != nil {
		return err
	}
	options := []string{"bind"}
	if readOnly {
		options = append(options, "ro")
	}
	if err := mount.NewWithoutSystemd("").Mount(source, target, "", options); err != nil {
		// Making a bind mount read-only is a second step, and the first must not stand alone.
		return errors.Join(err, mounts.Unmount(target, true))
	}
	return nil
}

// NodeUnpublishVolume implements the CSI call.
func (s *Server) NodeUnpublishVolume(ctx context.Context, req *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	if err := csi.Require(csi.Has("volume ID", req.VolumeId), csi.Has("target path", req.TargetPath)); err != nil {
		return nil, err
	}
	target := s.Paths.translate(req.TargetPath)
	return &spec.NodeUnpublishVolumeResponse{}, s.with(ctx, req.VolumeId, func(_ context.Context, v *volume) error {
		dead := v != nil && (v.Pods[req.TargetPath].Stale || v.broken() != nil)
		if err := mounts.Unmount(target, dead); err != nil {
			return err
		}
		if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if v == nil {
			return nil
		}
		delete(v.Pods, req.TargetPath)
		return v.save()
	})
}
