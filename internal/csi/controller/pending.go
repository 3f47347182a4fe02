package controller

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
)

// Between the making of a volume and that of its PersistentVolume, only the provisioner's memory knows of
// it. If the operator dies then and the claim is deleted, the volume would stay for ever. So a ConfigMap
// notes the volume until it has a PersistentVolume. Only a volume with such a note is ever taken for an
// orphan: losing the notes, or all of Kubernetes, destroys nothing.

func pendingKey(volume string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: systems.PendingPrefix + volume}
}

// notePending takes the values of PendingSource and PendingBackup, which may be empty.
func (s *Server) notePending(ctx context.Context, h handle.Handle, requested string, claim driver.Claim, copiedFrom, backup string) error {
	if claim.Name == "" || requested != h.Name {
		// The caller is not Kubernetes' provisioner, and no PersistentVolume will follow.
		return nil
	}
	key := pendingKey(h.Name)
	return client.IgnoreAlreadyExists(s.Client.Create(ctx, &corev1.ConfigMap{
		// A note that came back from a backup could name a volume that has held data since.
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name,
			Labels: map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelNoBackup: "true"}},
		Data: map[string]string{
			systems.PendingHandle: h.String(), systems.PendingNamespace: claim.Namespace, systems.PendingClaim: claim.Name,
			systems.PendingSource: copiedFrom, systems.PendingBackup: backup,
		},
	}))
}

func (s *Server) dropPending(ctx context.Context, h handle.Handle) error {
	key := pendingKey(h.Name)
	return client.IgnoreNotFound(s.Client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}))
}

// WatchPending adds the controller that removes each note, and with it the volume if that has become an orphan.
func (s *Server) WatchPending(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("pending-volume").For(&corev1.ConfigMap{}).
		WithOptions(runtimecontroller.Options{MaxConcurrentReconciles: 4}).
		Watches(&corev1.PersistentVolume{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pv client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: pendingKey(pv.GetName())}}
		})).
		Complete(reconcile.Func(s.settlePending))
}

func (s *Server) settlePending(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	const patience = 10 * time.Second
	note := &corev1.ConfigMap{}
	if err := s.Client.Get(ctx, req.NamespacedName, note); err != nil || !strings.HasPrefix(note.Name, systems.PendingPrefix) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	h, err := handle.Parse(note.Data[systems.PendingHandle])
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	if s.Client.Get(ctx, client.ObjectKey{Name: h.Name}, &corev1.PersistentVolume{}) == nil {
		return reconcile.Result{}, s.dropPending(ctx, h)
	}
	if time.Since(note.CreationTimestamp.Time) > patience {
		orphan, err := s.isOrphan(ctx, note, h)
		if err == nil && orphan {
			err = s.discardPending(ctx, h)
		}
		// A job takes a while to let go of the volume.
		if err != nil && status.Code(err) != codes.Unavailable {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{RequeueAfter: patience}, nil
}

// discardPending deletes a volume that has never been handed out, with its job and its note.
func (s *Server) discardPending(ctx context.Context, h handle.Handle) error {
	return s.with(ctx, h.String(), false, func(h handle.Handle, parent *systems.Parent) error {
		// Attaching drops the note under the same lock.
		note := &corev1.ConfigMap{}
		if err := s.Reader.Get(ctx, pendingKey(h.Name), note); err != nil {
			return client.IgnoreNotFound(err)
		}
		if from := s.fillerIn(note, h); from != nil {
			if err := (filling{s, from, h, parent}).abandon(ctx); err != nil {
				return err
			}
		}
		if err := parent.Volumes.Delete(ctx, h.Name); err != nil {
			return err
		}
		return s.dropPending(ctx, h)
	})
}

// fillerIn returns nil unless a job fills the note's volume.
func (s *Server) fillerIn(note *corev1.ConfigMap, target handle.Handle) filler {
	if source, err := handle.Parse(note.Data[systems.PendingSource]); err == nil {
		return copier{s, source, target}
	}
	if choice := choiceIn(note); choice != nil && choice.ResticID != "" {
		return restorer{Server: s, choice: *choice}
	}
	return nil
}

// isOrphan reports whether the volume has neither a claim that waits for it nor a PersistentVolume.
func (s *Server) isOrphan(ctx context.Context, note *corev1.ConfigMap, h handle.Handle) (bool, error) {
	claim := &corev1.PersistentVolumeClaim{}
	err := s.Reader.Get(ctx, client.ObjectKey{Namespace: note.Data[systems.PendingNamespace], Name: note.Data[systems.PendingClaim]}, claim)
	if client.IgnoreNotFound(err) != nil {
		return false, err
	}
	if err == nil && "pvc-"+string(claim.UID) == h.Name && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == h.Name) {
		return false, nil
	}
	err = s.Reader.Get(ctx, client.ObjectKey{Name: h.Name}, &corev1.PersistentVolume{})
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}
