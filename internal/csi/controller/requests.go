package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/systems"
)

// accessModes gives Kubernetes' name for each of CSI's modes.
var accessModes = map[spec.VolumeCapability_AccessMode_Mode]corev1.PersistentVolumeAccessMode{
	spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER:        corev1.ReadWriteOnce,
	spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:   corev1.ReadWriteOnce,
	spec.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:  corev1.ReadWriteOnce,
	spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER: corev1.ReadWriteOncePod,
	spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:    corev1.ReadOnlyMany,
	spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER:  corev1.ReadWriteMany,
	spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:   corev1.ReadWriteMany,
}

// unsupported returns an error for the first capability that this kind of volume lacks.
func unsupported(kind v1alpha1.VolumeKind, capabilities ...*spec.VolumeCapability) error {
	for _, capability := range capabilities {
		mode, known := accessModes[capability.GetAccessMode().GetMode()]
		fsType := capability.GetMount().GetFsType()
		switch {
		case !known || capability.GetAccessType() == nil:
			return errors.New("a capability needs an access mode and an access type")
		case kind == v1alpha1.FileVolume && capability.GetBlock() != nil:
			return errors.New("the class of a Filesystem has no volumeMode Block; use the class of a Pool")
		case kind == v1alpha1.FileVolume:
		case mode == corev1.ReadWriteMany && capability.GetBlock() == nil:
			return errors.New("the class of a Pool has the access mode ReadWriteMany only with volumeMode Block, because two nodes would " +
				"destroy the filesystem. Use the class of a Filesystem to share files between nodes")
		case fsType != "" && fsType != "ext4" && fsType != "xfs":
			return fmt.Errorf("the filesystem must be ext4 or xfs, not %q", fsType)
		}
	}
	return nil
}

// sharingOf says how nodes share a block volume with this capability. It is empty if they do not.
func sharingOf(capability *spec.VolumeCapability) string {
	return map[corev1.PersistentVolumeAccessMode]string{
		corev1.ReadOnlyMany: plugin.SharedToRead, corev1.ReadWriteMany: plugin.SharedToWrite,
	}[accessModes[capability.GetAccessMode().GetMode()]]
}

// unsupportedBy is unsupported for the volumes of one Pool or Filesystem.
func unsupportedBy(parent *systems.Parent, capabilities ...*spec.VolumeCapability) error {
	_, shares := parent.Block.(driver.SharedBlockVolumes)
	for _, capability := range capabilities {
		if parent.Block != nil && !shares && sharingOf(capability) != "" {
			return fmt.Errorf("the driver %s gives a block volume to one node at a time, as ReadWriteOnce or ReadWriteOncePod", parent.Handle.Object.Spec.Driver)
		}
	}
	return unsupported(parent.VolumeKind, capabilities...)
}

const (
	mebibyte    = 1 << 20
	defaultSize = 1 << 30
	largestSize = 1 << 50
	// smallestXFS is the least that mkfs.xfs accepts.
	smallestXFS = 300 * mebibyte
)

// sizeFor returns the size of a new or grown volume: the request in whole MiB, and no less than least.
func sizeFor(capacity *spec.CapacityRange, least int64) (int64, error) {
	size, limit := capacity.GetRequiredBytes(), capacity.GetLimitBytes()
	if size < 0 || limit < 0 || size > largestSize {
		return 0, status.Errorf(codes.OutOfRange, "a volume has at most 1Pi, and %d bytes are asked for", size)
	}
	if size == 0 {
		size = defaultSize
		if limit > 0 {
			size = min(size, limit/mebibyte*mebibyte)
		}
	}
	size = (max(size, least, mebibyte) + mebibyte - 1) / mebibyte * mebibyte
	if limit > 0 && size > limit {
		return 0, status.Errorf(codes.OutOfRange, "the smallest volume that fits has %d bytes, and the limit is %d", size, limit)
	}
	return size, nil
}

func (s *Server) ValidateVolumeCapabilities(ctx context.Context, req *spec.ValidateVolumeCapabilitiesRequest) (*spec.ValidateVolumeCapabilitiesResponse, error) {
	if err := cmp.Or(plugin.Require("volume ID", req.VolumeId), plugin.Require("capability", len(req.VolumeCapabilities))); err != nil {
		return nil, err
	}
	response := &spec.ValidateVolumeCapabilitiesResponse{}
	return response, s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		if err := unsupportedBy(parent, req.VolumeCapabilities...); err != nil {
			response.Message = err.Error()
		} else {
			response.Confirmed = &spec.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: req.VolumeCapabilities}
		}
		_, err := parent.Volumes.Get(ctx, h.Name)
		return err
	})
}

// kubernetesParameter matches the parameters that Kubernetes' provisioner and snapshotter act on or add. They
// refuse unknown ones under their prefix themselves. The others are older spellings that they still honour.
var kubernetesParameter = regexp.MustCompile(`^(csi\.storage\.k8s\.io/.*|(?i:fstype)|csi(Provisioner|ControllerPublish|NodeStage|NodePublish)Secret(Name|Namespace))$`)

// checkVolumeParameters refuses a StorageClass that asks for something that would not be done.
func checkVolumeParameters(parameters map[string]string) error {
	if unknown := unknownParameters(parameters, handle.ParamPool, handle.ParamFilesystem, handle.ParamRestore); unknown != "" {
		return status.Errorf(codes.InvalidArgument,
			"Keelson does not know the StorageClass's %s. A class takes only %s or %s, beside the node-stage Secret; replicas, compression and the like are set on the Pool or Filesystem",
			unknown, handle.ParamPool, handle.ParamFilesystem)
	}
	return nil
}

// checkSnapshotParameters does the same for a VolumeSnapshotClass.
func checkSnapshotParameters(parameters map[string]string) error {
	if unknown := unknownParameters(parameters); unknown != "" {
		return status.Errorf(codes.InvalidArgument, "Keelson does not know the VolumeSnapshotClass's %s. A class for snapshots takes none", unknown)
	}
	return nil
}

// unknownParameters returns a phrase such as `parameters "a", "b"`, or nothing if all are known.
func unknownParameters(parameters map[string]string, known ...string) string {
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if !slices.Contains(known, name) && !kubernetesParameter.MatchString(name) {
			unknown = append(unknown, strconv.Quote(name))
		}
	}
	switch len(unknown) {
	case 0:
		return ""
	case 1:
		return "parameter " + unknown[0]
	}
	return "parameters " + strings.Join(unknown, ", ")
}
