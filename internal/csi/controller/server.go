// Package controller is the controller service of the CSI driver. It runs in the operator, and creates, deletes,
// attaches, grows and snapshots the volumes of every storage system.
//
// Each call reads the volume's handle, takes that volume's lock, finds its parent (the Pool or Filesystem that holds
// it), and hands the work to the parent's driver. The driver's errors become gRPC codes in one place, toStatus.
//
// Two guards protect data where Kubernetes has forgotten something. A new volume is noted in a ConfigMap until it has
// a PersistentVolume, so that only a volume that nobody has used is ever deleted as an orphan (pending.go). A claim
// gets no empty volume while a volume of an earlier claim with its name has lost its PersistentVolume (lost.go).
//
// A volume that its driver cannot make from its source is filled by a job (fill.go), from another volume (copy.go) or from a
// backup (restore.go). Snapshots of several volumes are taken at one instant (group.go).
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// Server implements CSI's controller service. It hands each call to the storage system that holds the volume.
type Server struct {
	spec.UnimplementedControllerServer
	spec.UnimplementedGroupControllerServer

	// Client reads from the caches, and Reader from the API server.
	Client  client.Client
	Reader  client.Reader
	Systems *systems.Registry
	Mover   mover.Runner
	Targets *targets.Targets

	locks plugin.Locks
	// snapshotting queues the snapshots of each volume, by its ID.
	snapshotting turns.ByName
	bursts       bursts
	// starting is held from counting the jobs until another has been started.
	starting sync.Mutex
	// usableAt holds the time at which each parent, by its UID, was last seen to be usable.
	usableAt sync.Map
	// failedCuts holds a failedCut for each group whose last attempt has failed.
	failedCuts sync.Map
}

func (s *Server) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	response := &spec.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []spec.ControllerServiceCapability_RPC_Type{
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
		spec.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		spec.ControllerServiceCapability_RPC_CLONE_VOLUME,
		spec.ControllerServiceCapability_RPC_MODIFY_VOLUME,
		spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		response.Capabilities = append(response.Capabilities, &spec.ControllerServiceCapability{
			Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}

// errUnknown is the error for an ID that Keelson never gave out, so that nothing exists under it.
var errUnknown = status.Error(codes.NotFound, "Keelson has never given out this ID")

// parseHandle returns errUnknown only for an ID that cannot stand for any data.
func parseHandle(id string, snapshot bool) (handle.Handle, error) {
	h, err := handle.Parse(id)
	switch {
	case errors.Is(err, handle.ErrForeign):
		return h, errUnknown
	case err != nil:
		return h, status.Error(codes.InvalidArgument, err.Error())
	case h.Snapshot && !snapshot:
		return h, status.Errorf(codes.InvalidArgument, "%s is the handle of a snapshot, not of a volume", id)
	case !h.Snapshot && snapshot:
		return h, status.Errorf(codes.InvalidArgument, "%s is the handle of a volume, not of a snapshot", id)
	}
	return h, nil
}

// lock takes the lock of a volume or snapshot. If an earlier call has it, the error says what that call waits for.
func (s *Server) lock(ctx context.Context, h handle.Handle) (release func(), err error) {
	release, err = s.locks.Acquire(ctx, h.Name)
	if busy := (*plugin.BusyError)(nil); errors.As(err, &busy) {
		busy.Cause = s.causeOfWait(ctx, h)
	}
	return release, err
}

// causeOfWait reads the status of the parent and its cluster, since asking the storage system might hang as the earlier call does.
func (s *Server) causeOfWait(ctx context.Context, h handle.Handle) string {
	parent, err := s.Systems.Parent(ctx, h.Kind, h.Parent)
	if err != nil {
		return err.Error()
	}
	if !kit.IsTrue(parent.Object, v1alpha1.ConditionReady) {
		return fmt.Sprintf("%s %s is not ready: %s", parent.Kind, h.Parent, kit.Condition(parent.Object, v1alpha1.ConditionReady).Message)
	}
	if cluster := parent.Handle.Object; kit.IsTrue(cluster, v1alpha1.ConditionDegraded) {
		return fmt.Sprintf("cluster %s has not answered it yet, and is degraded: %s", cluster.Name, kit.Condition(cluster, v1alpha1.ConditionDegraded).Message)
	}
	return fmt.Sprintf("cluster %s has not answered it yet, and has reported no fault", parent.Handle.Object.Name)
}

// with locks an existing volume or snapshot and calls work with its parent.
func (s *Server) with(ctx context.Context, id string, snapshot bool, work func(handle.Handle, *systems.Parent) error) error {
	h, err := parseHandle(id, snapshot)
	if err != nil {
		return err
	}
	release, err := s.lock(ctx, h)
	if err != nil {
		return err
	}
	defer release()
	return s.inParent(ctx, h, work)
}

// inParent is with for a caller that has the lock.
func (s *Server) inParent(ctx context.Context, h handle.Handle, work func(handle.Handle, *systems.Parent) error) error {
	parent, err := s.Systems.Parent(ctx, h.Kind, h.Parent)
	if err != nil {
		return toStatus(err)
	}
	if cluster := parent.Handle.Cluster.Name; cluster != h.Cluster {
		return status.Errorf(codes.FailedPrecondition, "%s lies in cluster %s, but %s %s now belongs to cluster %s", h.Name, h.Cluster, parent.Kind, h.Parent, cluster)
	}
	return toStatus(work(h, parent))
}

// unlessUnknown makes a call that removes something succeed when there is nothing to remove.
func unlessUnknown(err error) error {
	if errors.Is(err, errUnknown) {
		return nil
	}
	return err
}

// serving observes a parent, and fails if it does not answer requests. A call would otherwise wait for a time-out.
func serving(ctx context.Context, parent *systems.Parent) (driver.DataState, error) {
	state, err := parent.Observe(ctx)
	if errors.Is(err, driver.ErrNotFound) {
		return state, status.Errorf(codes.FailedPrecondition, "%s %s is gone from the storage system, or not yet made: %s",
			parent.Kind, parent.Object.GetName(), kit.Condition(parent.Object, "Ready").Message)
	}
	if state.Serving && kit.IsWaiting(err) {
		// The nodes' next key is yet to be issued, which a paused parent puts off. They keep the one in their Secret.
		return state, nil
	}
	if err == nil && !state.Serving {
		err = state.Unusable
	}
	return state, err
}

// toStatus gives a driver's error its gRPC code, which decides whether and how Kubernetes tries again.
func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	var blocked *kit.Blocked
	code := codes.Internal
	switch {
	case errors.Is(err, driver.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, driver.ErrDiffers):
		code = codes.AlreadyExists
	case errors.Is(err, driver.ErrInUse):
		code = codes.FailedPrecondition
	case errors.Is(err, driver.ErrNoSpace):
		code = codes.ResourceExhausted
	case !errors.As(err, &blocked):
	case blocked.Stalled:
		code = codes.FailedPrecondition
	default:
		code = codes.Unavailable
	}
	return status.Error(code, err.Error())
}
