package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// A volume that its own driver cannot make from its source is filled by a job. Until the job has succeeded, the new volume
// records the claim "unfinished" in place of its own. That mark is on the data, so a partial copy is never handed out or
// recovered, and a finished one is never written to again.

// unfinished has no name, and so is never offered as a lost volume.
var unfinished = driver.Claim{Namespace: v1alpha1.Namespace}

// filler is where a job gets the data from.
type filler interface {
	// doing starts a message, as in "Copying from pvc-1 in fast".
	doing() string
	// start calls makeTarget with the source's size, and starts the job if it is its turn.
	start(ctx context.Context, job string, request driver.VolumeRequest, makeTarget func(size int64) (mover.Volume, error)) error
	// release removes what start has made beside the job and the target.
	release(ctx context.Context) error
}

// filling is the filling of one volume.
type filling struct {
	*Server
	from   filler
	target handle.Handle
	// parent is the target's.
	parent *systems.Parent
}

func (f filling) job() string { return "copy-" + f.target.Name }

// waitingFor reports progress.
func waitingFor(from filler, format string, args ...any) error {
	return kit.Waiting(driver.ReasonCopying, "%s: %s", from.doing(), fmt.Sprintf(format, args...))
}

// heldUp reports a fault that the filling outlasts.
func heldUp(from filler, cause any) error {
	return kit.Waiting("CopyHeldUp", "%s: %v", from.doing(), cause)
}

// isProgress is false if a fault has been joined to the progress.
func isProgress(err error) bool {
	blocked, ok := err.(*kit.Blocked)
	return ok && blocked.Reason == driver.ReasonCopying
}

// advance takes the next step, and returns kit.Waiting until the volume is ready.
func (f filling) advance(ctx context.Context, request driver.VolumeRequest) (driver.Volume, error) {
	if err := f.checkWanted(ctx, request); err != nil {
		return driver.Volume{}, err
	}
	state, err := f.Mover.State(ctx, f.job())
	switch said := strings.Join(strings.Fields(state.Output), " "); {
	case err != nil:
		return driver.Volume{}, heldUp(f.from, err)
	case state.Phase == mover.Running && state.Troubled:
		return driver.Volume{}, heldUp(f.from, said)
	case state.Phase == mover.Running:
		return driver.Volume{}, waitingFor(f.from, "%s", said)
	}
	made, err := f.findTarget(ctx)
	switch {
	case err != nil:
		return driver.Volume{}, err
	case made != nil && !isUnfinished(made):
		return made.Volume, f.cleanUp(ctx)
	case made != nil && state.Phase == mover.Succeeded:
		if err := f.parent.Volumes.Rebind(ctx, f.target.Name, v1alpha1.ClaimName{Namespace: request.Claim.Namespace, Name: request.Claim.Name}); err != nil {
			return driver.Volume{}, err
		}
		return made.Volume, f.cleanUp(ctx)
	case state.Phase != mover.Absent:
		_, err := f.Mover.Remove(ctx, f.job())
		return driver.Volume{}, errors.Join(err, kit.Waiting("CopyFailed", "%s has failed, and starts again: %s", f.from.doing(), targets.ResultOf(state).Message))
	}
	if err := f.from.start(ctx, f.job(), request, func(size int64) (mover.Volume, error) { return f.makeTarget(ctx, request, made, size) }); err != nil {
		return driver.Volume{}, err
	}
	return driver.Volume{}, waitingFor(f.from, "starting")
}

// checkWanted ends the calls for a claim that has been deleted, which the provisioner would otherwise repeat until the
// copy is done. The volume's note then leads to its removal.
func (f filling) checkWanted(ctx context.Context, request driver.VolumeRequest) error {
	if request.Claim.Name == "" {
		return nil
	}
	claim := &corev1.PersistentVolumeClaim{}
	err := f.Reader.Get(ctx, client.ObjectKey{Namespace: request.Claim.Namespace, Name: request.Claim.Name}, claim)
	if apierrors.IsNotFound(err) || (err == nil && "pvc-"+string(claim.UID) != f.target.Name) {
		return status.Error(codes.NotFound, "the claim has been deleted")
	}
	return err
}

func isUnfinished(volume *driver.Claimed) bool {
	return volume.Claim.Namespace == unfinished.Namespace && volume.Claim.Name == ""
}

// findTarget returns nil if the volume has not been made.
func (f filling) findTarget(ctx context.Context) (*driver.Claimed, error) {
	found, err := f.parent.Volumes.Claimed(ctx, func(name string) bool { return name != f.target.Name })
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// makeTarget takes nil if the volume has not been made.
func (f filling) makeTarget(ctx context.Context, request driver.VolumeRequest, made *driver.Claimed, size int64) (_ mover.Volume, err error) {
	if made == nil {
		request.Source, request.ReadOnly, request.Size = nil, false, max(request.Size, size)
		request.Claim.Namespace, request.Claim.Name = unfinished.Namespace, unfinished.Name
		made = &driver.Claimed{}
		if made.Volume, err = f.parent.Volumes.Create(ctx, request); errors.Is(err, driver.ErrDiffers) {
			// An earlier release had the driver copy this volume, and did not finish.
			err = errors.Join(f.parent.Volumes.Delete(ctx, f.target.Name), waitingFor(f.from, "starting again"))
		}
	}
	return lend(f.parent, mover.Target, f.target, made.Volume), err
}

// cleanUp removes the job and its source, and returns kit.Waiting until no node has the volumes.
func (f filling) cleanUp(ctx context.Context) error {
	if gone, err := f.Mover.Remove(ctx, f.job()); err != nil {
		return heldUp(f.from, err)
	} else if !gone {
		return waitingFor(f.from, "100%% copied; waiting for the node to release the volume")
	}
	return f.from.release(ctx)
}

// abandon stops the job, and erases the volume unless that is finished.
func (f filling) abandon(ctx context.Context) error {
	if err := f.cleanUp(ctx); err != nil {
		return err
	}
	made, err := f.findTarget(ctx)
	if err != nil || made == nil || !isUnfinished(made) {
		return err
	}
	return erase(ctx, f.parent, f.target.Name)
}
