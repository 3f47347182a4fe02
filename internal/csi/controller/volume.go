package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/csi/traffic"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// The provisioner adds these to a class's parameters.
const (
	paramClaimName      = "csi.storage.k8s.io/pvc/name"
	paramClaimNamespace = "csi.storage.k8s.io/pvc/namespace"
)

func (s *Server) CreateVolume(ctx context.Context, req *spec.CreateVolumeRequest) (*spec.CreateVolumeResponse, error) {
	h, request, err := parseCreate(req)
	if err != nil {
		return nil, err
	}
	parent, err := s.usableParent(ctx, h)
	if err != nil {
		return nil, err
	}
	h.Cluster = parent.Handle.Cluster.Name
	if err := unsupportedBy(parent, req.VolumeCapabilities...); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	source, err := parseSource(req.VolumeContentSource, h)
	if err != nil {
		return nil, err
	}
	if err := sites.HoldClaim(ctx, s.Client, s.Reader, client.ObjectKey{Namespace: request.Claim.Namespace, Name: request.Claim.Name}); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	step, copiedFrom, backup := parent.Volumes.Create, "", ""
	if asked := req.Parameters[handle.ParamRestore]; asked != "" {
		choice, err := s.chooseBackup(ctx, asked, h, request)
		if err == nil {
			source, err = parseSource(choice.contentSource(), h)
		}
		if err != nil {
			return nil, err
		}
		if backup = choice.String(); choice.ResticID != "" {
			step = filling{s, restorer{s, *choice, request.Claim.Namespace}, h, parent}.advance
		}
	}
	if source != nil {
		if err := s.refuseIfCopy(ctx, *source); err != nil {
			return nil, err
		}
		request.Source = &driver.Source{Name: source.Name, Snapshot: source.Snapshot}
		if needsCopy(*source, h, parent, request.ReadOnly) {
			step, copiedFrom = filling{s, copier{s, *source, h}, h, parent}.advance, source.String()
		} else if _, err := snapshotsOf(parent); err != nil {
			return nil, err
		}
	}
	volume, err := s.create(ctx, h, func() error {
		if err := s.refuseIfLost(ctx, parent, request); err != nil {
			return err
		}
		if err := s.notePending(ctx, h, req.Name, request.Claim, copiedFrom, backup); err != nil {
			return err
		}
		// If the parent is being deleted at this moment, either its controller sees the note or this check sees the deletion.
		_, err := s.usableParent(ctx, h)
		return err
	}, func() (driver.Volume, error) { return step(ctx, request) })
	if isProgress(err) {
		return nil, plugin.Progress(err.Error())
	} else if err != nil {
		return nil, toStatus(err)
	}
	if limit := req.CapacityRange.GetLimitBytes(); volume.Size < req.CapacityRange.GetRequiredBytes() || (limit > 0 && volume.Size > limit) {
		return nil, status.Errorf(codes.AlreadyExists, "%s exists with %d bytes", h.Name, volume.Size)
	}
	return &spec.CreateVolumeResponse{Volume: &spec.Volume{
		VolumeId: h.String(), CapacityBytes: volume.Size, VolumeContext: parent.Attributes(volume), ContentSource: req.VolumeContentSource,
	}}, nil
}

// create calls prepare once, and then repeats step while the volume is being copied. Between steps it lets go of the
// volume's lock, which a job needs to attach it. After a while it returns the progress to a caller that has a deadline,
// as the provisioner does, which shows that and calls again.
func (s *Server) create(ctx context.Context, h handle.Handle, prepare func() error, step func() (driver.Volume, error)) (volume driver.Volume, _ error) {
	const patience = 20 * time.Second
	_, callsAgain := ctx.Deadline()
	prepare = sync.OnceValue(prepare)
	for start := time.Now(); ; {
		release, err := s.lock(ctx, h)
		if err != nil {
			return volume, err
		}
		if err = prepare(); err == nil {
			volume, err = step()
		}
		if release(); !errors.Is(err, driver.ErrCopying) || (callsAgain && time.Since(start) > patience) {
			return volume, err
		}
		select {
		case <-ctx.Done():
			return volume, err
		case <-time.After(min(100*time.Millisecond+time.Since(start)/10, time.Second)):
		}
	}
}

// usableParent refuses with a final code, which tells the provisioner that nothing has been made.
func (s *Server) usableParent(ctx context.Context, h handle.Handle) (*systems.Parent, error) {
	parent, err := s.Systems.Parent(ctx, h.Kind, h.Parent)
	// A parent whose deletion waits for its volumes still takes new ones: a deletion cannot be undone, and may wait for years.
	if err == nil && parent.Object.GetDeletionTimestamp() != nil && !kit.IsTrue(parent.Object, v1alpha1.ConditionInUse) {
		return nil, status.Errorf(codes.FailedPrecondition, "%s %s is being deleted", parent.Kind, h.Parent)
	}
	if err == nil {
		err = s.checkUsable(ctx, parent)
	}
	if refusal := status.Convert(toStatus(err)); refusal.Code() == codes.Unavailable {
		return nil, status.Error(codes.FailedPrecondition, refusal.Message())
	}
	return parent, toStatus(err)
}

// checkUsable lets the claims of one second share one observation. The storage system's own figures are no fresher.
func (s *Server) checkUsable(ctx context.Context, parent *systems.Parent) error {
	if at, ok := s.usableAt.Load(parent.Object.GetUID()); ok && time.Since(at.(time.Time)) < time.Second {
		return nil
	}
	state, err := serving(ctx, parent)
	if err = cmp.Or(err, state.Unusable); err == nil {
		s.usableAt.Store(parent.Object.GetUID(), time.Now())
	}
	return err
}

func parseCreate(req *spec.CreateVolumeRequest) (h handle.Handle, request driver.VolumeRequest, err error) {
	if err := cmp.Or(plugin.Require("name", req.Name), plugin.Require("capability", len(req.VolumeCapabilities))); err != nil {
		return h, request, err
	}
	if err := checkVolumeParameters(req.Parameters); err != nil {
		return h, request, err
	}
	h = handle.Handle{Kind: v1alpha1.BlockVolume, Parent: req.Parameters[handle.ParamPool], Name: handle.Name(req.Name, false)}
	if fs := req.Parameters[handle.ParamFilesystem]; (fs == "") == (h.Parent == "") {
		return h, request, status.Errorf(codes.InvalidArgument, "the StorageClass needs exactly one of the parameters %s and %s", handle.ParamPool, handle.ParamFilesystem)
	} else if fs != "" {
		h.Kind, h.Parent = v1alpha1.FileVolume, fs
	}
	if err := checkLimit(h.Kind, req.MutableParameters); err != nil {
		return h, request, err
	}
	if err := unsupported(h.Kind, req.VolumeCapabilities...); err != nil {
		return h, request, status.Error(codes.InvalidArgument, err.Error())
	}
	claim := driver.Claim{Namespace: req.Parameters[paramClaimNamespace], Name: req.Parameters[paramClaimName]}
	for _, capability := range req.VolumeCapabilities {
		claim.Raw, claim.FSType = capability.GetBlock() != nil, capability.GetMount().GetFsType()
		if mode := string(accessModes[capability.AccessMode.Mode]); !slices.Contains(claim.AccessModes, mode) {
			claim.AccessModes = append(claim.AccessModes, mode)
		}
	}
	readOnly := slices.Equal(claim.AccessModes, []string{string(corev1.ReadOnlyMany)})
	if h.Kind == v1alpha1.BlockVolume && slices.Contains(claim.AccessModes, string(corev1.ReadOnlyMany)) {
		if !readOnly && !slices.Contains(claim.AccessModes, string(corev1.ReadWriteMany)) {
			return h, request, status.Error(codes.InvalidArgument, "Kubernetes cannot attach a volume that is both ReadOnlyMany and ReadWriteOnce. "+
				"Fill a ReadWriteOnce claim, and give it as the dataSource of a ReadOnlyMany one")
		} else if readOnly && req.VolumeContentSource == nil && req.Parameters[handle.ParamRestore] == "" {
			return h, request, status.Error(codes.InvalidArgument, "a ReadOnlyMany volume would stay empty. Give it a snapshot or a claim as its dataSource")
		}
	}
	var least int64
	if claim.FSType == "xfs" {
		least = smallestXFS
	}
	size, err := sizeFor(req.CapacityRange, least)
	return h, driver.VolumeRequest{Name: h.Name, Size: size, ReadOnly: readOnly, Claim: claim}, err
}

// parseSource returns nil for an empty volume.
func parseSource(source *spec.VolumeContentSource, target handle.Handle) (*handle.Handle, error) {
	if source == nil {
		return nil, nil
	}
	h, err := parseHandle(source.GetSnapshot().GetSnapshotId()+source.GetVolume().GetVolumeId(), source.GetSnapshot() != nil)
	if err == nil && h.Kind != target.Kind {
		err = status.Errorf(codes.InvalidArgument, "the source is a %s volume in %s. A copy must use the class of a Pool if its source does, "+
			"and otherwise that of a Filesystem", h.Kind, h.Parent)
	}
	return &h, err
}

// checkLimit refuses a VolumeAttributesClass that would not be enforced.
func checkLimit(kind v1alpha1.VolumeKind, parameters map[string]string) error {
	limit, err := traffic.ParseLimit(parameters)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	} else if kind != v1alpha1.BlockVolume && limit != (v1alpha1.VolumeLimit{}) {
		return status.Error(codes.InvalidArgument, "only the volumes of a Pool can have limits")
	}
	return nil
}

// ControllerModifyVolume only checks the class. Package traffic takes the limits to the nodes once the
// PersistentVolume names it.
func (s *Server) ControllerModifyVolume(ctx context.Context, req *spec.ControllerModifyVolumeRequest) (*spec.ControllerModifyVolumeResponse, error) {
	if err := plugin.Require("volume ID", req.VolumeId); err != nil {
		return nil, err
	}
	return &spec.ControllerModifyVolumeResponse{}, s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		if err := checkLimit(h.Kind, req.MutableParameters); err != nil {
			return err
		}
		_, err := parent.Volumes.Get(ctx, h.Name)
		return err
	})
}

func (s *Server) DeleteVolume(ctx context.Context, req *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	if err := plugin.Require("volume ID", req.VolumeId); err != nil {
		return nil, err
	}
	return &spec.DeleteVolumeResponse{}, unlessUnknown(s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		if err := s.refuseIfShared(ctx, h); err != nil {
			return err
		}
		// A site that is not the primary needs no claims, and must keep its copies.
		if copies, err := sites.Copies(ctx, s.Client); err != nil || copies[h.Name] != nil {
			return err
		}
		// The trash lists the volume under its last claim, even if no pod has used that one.
		if err := s.rebind(ctx, h, parent); err != nil && !errors.Is(err, driver.ErrNotFound) {
			return err
		}
		return parent.Volumes.Delete(ctx, h.Name)
	}))
}

// refuseIfShared keeps a volume for as long as a claim has it through a second PersistentVolume, as in another namespace.
func (s *Server) refuseIfShared(ctx context.Context, h handle.Handle) error {
	var volumes corev1.PersistentVolumeList
	err := s.Client.List(ctx, &volumes, client.MatchingFields{systems.IndexVolume: h.Name}, client.UnsafeDisableDeepCopy)
	for _, pv := range volumes.Items {
		if len(volumes.Items) > 1 && owned.HandleOf(&pv) == h && pv.Status.Phase == corev1.VolumeBound && pv.Spec.ClaimRef != nil {
			return fmt.Errorf("%w: the claim %s/%s has it through PersistentVolume %s", driver.ErrInUse, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Name)
		}
	}
	return err
}

func (s *Server) ControllerExpandVolume(ctx context.Context, req *spec.ControllerExpandVolumeRequest) (*spec.ControllerExpandVolumeResponse, error) {
	if err := cmp.Or(plugin.Require("volume ID", req.VolumeId), plugin.Require("capacity", req.CapacityRange.GetRequiredBytes())); err != nil {
		return nil, err
	}
	size, err := sizeFor(req.CapacityRange, 0)
	if err != nil {
		return nil, err
	}
	response := &spec.ControllerExpandVolumeResponse{}
	return response, s.with(ctx, req.VolumeId, false, func(h handle.Handle, parent *systems.Parent) error {
		if _, err := serving(ctx, parent); err != nil {
			return err
		}
		if err := s.refuseIfCopy(ctx, h); err != nil {
			return err
		}
		volume, err := parent.Volumes.Expand(ctx, h.Name, size)
		response.CapacityBytes, response.NodeExpansionRequired = volume.Size, h.Kind == v1alpha1.BlockVolume
		return err
	})
}
