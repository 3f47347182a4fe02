package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/inuse"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// parentOf returns the Pool or Filesystem of one of Keelson's PersistentVolumes or VolumeSnapshotContents, also while a
// snapshot is being made. It is empty for any other.
func parentOf(user client.Object) owned.Owner {
	content, ok := user.(*snapshotv1.VolumeSnapshotContent)
	if !ok {
		return owned.ParentOf(owned.HandleOf(user.(*corev1.PersistentVolume)))
	}
	for _, text := range []*string{content.Spec.Source.VolumeHandle, content.Spec.Source.SnapshotHandle} {
		if text == nil || content.Spec.Driver != v1alpha1.CSIDriver {
			continue
		}
		if h, err := handle.Parse(*text); err == nil {
			return owned.ParentOf(h)
		}
	}
	return owned.Owner{}
}

// recordUse leaves the condition of an object that is being deleted to holdsVolumes.
func (r reconciler) recordUse(ctx context.Context) error {
	if r.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	names, err := r.knownVolumes(ctx)
	if err == nil {
		inuse.Record(r.Object, r.Owner.Kind, names)
	}
	return err
}

// holdsVolumes names the volumes and snapshots that hold up a deletion. Those that Kubernetes no longer
// knows of count too, if the deletion would erase them.
//
// New claims are served for as long as InUse is true. So the deletion goes on only in a reconcile that begins with
// InUse false, which is certain to see the note of any volume that is still being made.
func (r reconciler) holdsVolumes(ctx context.Context) error {
	kind, wasInUse := r.Owner.Kind, kit.IsTrue(r.Object, v1alpha1.ConditionInUse)
	pending, pendingErr := r.pendingVolumes(ctx)
	known, knownErr := r.knownVolumes(ctx)
	if err := errors.Join(pendingErr, knownErr); err != nil {
		return err
	}
	if names := append(known, pending...); len(names) > 0 {
		inuse.Record(r.Object, kind, names)
		return kit.Stalled("DeletionBlocked", "The %s keeps serving until these are deleted: %s", kind, kit.Names(names))
	}
	unknown, err := r.volumesToErase(ctx)
	if err != nil {
		return err
	}
	inuse.Record(r.Object, kind, unknown)
	switch {
	case len(unknown) > 0:
		return kit.Stalled("DeletionBlocked", "The %s still holds volumes that have no PersistentVolume: %s. "+
			"Remove them, or set deletionPolicy to Retain", kind, kit.Names(unknown))
	case wasInUse:
		return kit.Waiting("Deleting", "The %s is no longer in use, and takes no new claims", kind)
	}
	return nil
}

func (r reconciler) volumesToErase(ctx context.Context) ([]string, error) {
	if r.Policy != v1alpha1.Delete || r.Existing != "" {
		return nil, nil
	}
	parent, err := r.Systems.OpenParent(ctx, r.Object)
	if err != nil {
		return nil, systems.IgnoreAbsent(err)
	}
	names, err := parent.Volumes.List(ctx)
	if errors.Is(err, driver.ErrNotFound) {
		return nil, nil
	}
	return names, err
}

// pendingVolumes names the volumes that have no PersistentVolume yet.
func (r reconciler) pendingVolumes(ctx context.Context) (names []string, _ error) {
	var notes corev1.ConfigMapList
	err := r.Reader.List(ctx, &notes, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy})
	for _, note := range notes.Items {
		h, err := handle.Parse(note.Data[systems.PendingHandle])
		if err == nil && strings.HasPrefix(note.Name, systems.PendingPrefix) && owned.ParentOf(h) == r.Owner {
			names = append(names, fmt.Sprintf("the new claim %s/%s", note.Data[systems.PendingNamespace], note.Data[systems.PendingClaim]))
		}
	}
	return names, err
}

func (r reconciler) knownVolumes(ctx context.Context) ([]string, error) {
	var contents snapshotv1.VolumeSnapshotContentList
	inParent := client.MatchingFields{indexParent: r.Owner.String()}
	names, err := inuse.Volumes(ctx, r.Client, inParent)
	err = errors.Join(err, r.Client.List(ctx, &contents, inParent, client.UnsafeDisableDeepCopy))
	for _, content := range contents.Items {
		names = append(names, fmt.Sprintf("snapshot %s/%s", content.Spec.VolumeSnapshotRef.Namespace, content.Spec.VolumeSnapshotRef.Name))
	}
	guests, guestErr := r.guests(ctx)
	slices.Sort(names)
	return append(guests, names...), errors.Join(err, guestErr)
}

// guests names the keys with which another Kubernetes keeps volumes here.
func (r reconciler) guests(ctx context.Context) (names []string, _ error) {
	var keys v1alpha1.ClientKeyList
	err := r.Client.List(ctx, &keys, client.UnsafeDisableDeepCopy)
	for _, key := range keys.Items {
		reached := key.Spec.Pools
		if r.Owner.Kind == owned.KindFilesystem {
			reached = key.Spec.Filesystems
		}
		if key.Spec.Guest && key.Spec.Cluster == r.Owner.Cluster && slices.Contains(reached, v1alpha1.Name(r.Owner.Name)) {
			names = append(names, "the guest's ClientKey "+key.Name)
		}
	}
	slices.Sort(names)
	return names, err
}
