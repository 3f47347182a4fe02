package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/systems"
)

// choice is what a claim that names a Backup or a BackupPolicy is filled from. It is kept in the volume's note, so that a
// restore which starts again never mixes two Backups. It has no source if there has never been a backup.
type choice struct {
	// Request is what the claim asked for.
	Request string `json:"request"`
	v1alpha1.RestoreSource
	Form v1alpha1.DataForm `json:"form,omitempty"`
	Size int64             `json:"size,omitempty"`
	// Snapshot is the handle of the source, if the Backup has no target.
	Snapshot string `json:"snapshot,omitempty"`
}

func (c *choice) String() string {
	text, _ := json.Marshal(c) // It is plain data, which always encodes.
	return string(text)
}

func (c *choice) contentSource() *spec.VolumeContentSource {
	if c.Snapshot == "" {
		return nil
	}
	return &spec.VolumeContentSource{Type: &spec.VolumeContentSource_Snapshot{Snapshot: &spec.VolumeContentSource_SnapshotSource{SnapshotId: c.Snapshot}}}
}

// choiceIn returns nil if the note has none.
func choiceIn(note *corev1.ConfigMap) *choice {
	c := &choice{}
	if json.Unmarshal([]byte(note.Data[systems.PendingBackup]), c) != nil {
		return nil
	}
	return c
}

// chooseBackup refuses with a final code, which tells the provisioner that nothing has been made. It asks again all the same.
func (s *Server) chooseBackup(ctx context.Context, asked string, h handle.Handle, request driver.VolumeRequest) (*choice, error) {
	note := &corev1.ConfigMap{}
	if err := s.Reader.Get(ctx, pendingKey(h.Name), note); client.IgnoreNotFound(err) != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if chosen := choiceIn(note); chosen != nil && chosen.Request == asked {
		return chosen, nil
	} else if err == nil {
		// The claim's annotation now names another Backup.
		if err := s.discardPending(ctx, h); err != nil {
			return nil, err
		}
	}
	found, err := s.Targets.FindForClaim(ctx, targets.Request(asked), client.ObjectKey{Namespace: request.Claim.Namespace, Name: request.Claim.Name}, h.Name)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	} else if found == nil {
		return &choice{Request: asked}, nil
	}
	var was corev1.PersistentVolumeClaim
	if err := json.Unmarshal(found.Item.Manifest.Raw, &was); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	if mode := *cmp.Or(was.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem)); (mode == corev1.PersistentVolumeBlock) != request.Claim.Raw {
		return nil, status.Errorf(codes.InvalidArgument, "the %s in Backup %s has the volumeMode %s, and so must this claim", found.Item, found.Backup, mode)
	}
	return &choice{asked, found.RestoreSource, found.Item.Form, found.Item.Size, found.Snapshot}, nil
}

// restorer fills a volume from a target.
type restorer struct {
	*Server
	choice choice
	// namespace is the claim's.
	namespace string
}

func (r restorer) doing() string { return "Restoring from Backup " + r.choice.Backup }

func (r restorer) start(ctx context.Context, job string, request driver.VolumeRequest, makeTarget func(int64) (mover.Volume, error)) error {
	target, err := r.Targets.Usable(ctx, r.choice.Target, r.namespace)
	if err != nil {
		return heldUp(r, err)
	}
	volume, err := makeTarget(r.choice.Size)
	if err != nil {
		return err
	}
	isBlock := volume.Handle.Kind == v1alpha1.BlockVolume
	if r.choice.Form == v1alpha1.FormFiles {
		if volume.Role = mover.Restored; isBlock {
			volume.FSType = cmp.Or(request.Claim.FSType, "ext4")
		}
	}
	restore := &order.Restore{Form: r.choice.Form, ResticID: r.choice.ResticID, Size: r.choice.Size}
	if err := r.Targets.Start(ctx, target, targets.Job{Name: job, Step: r.doing(), Repository: r.choice.Repository, ReadsOnly: true,
		Prepare: func(context.Context) (targets.Work, error) {
			return targets.Work{Order: order.Order{Restore: restore}, Volumes: []mover.Volume{volume}, Mounts: r.choice.Form == v1alpha1.FormImage && !isBlock}, nil
		},
	}); errors.Is(err, targets.ErrQueued) {
		return waitingFor(r, "%v", err)
	} else if err != nil {
		return heldUp(r, err)
	}
	return nil
}

func (restorer) release(context.Context) error { return nil }
