package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// setInUse keeps the condition by which an admission policy refuses to delete an object.
func setInUse(object kit.Object, noun string, users []string) {
	if len(users) > 0 {
		kit.SetCondition(object, v1alpha1.ConditionInUse, true, "HoldsData", fmt.Sprintf("The %s holds %s", noun, kit.Names(users)))
	} else {
		kit.SetCondition(object, v1alpha1.ConditionInUse, false, "Empty", "")
	}
}

// enqueueForUse has an object count its first user at once, and look again whenever one goes. used returns an empty
// object that has the name of the one in use, or nil.
func (e *Env) enqueueForUse(used func(user client.Object) kit.Object) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, created event.CreateEvent, q passQueue) {
			object := used(created.Object)
			if object != nil && e.Client.Get(ctx, client.ObjectKeyFromObject(object), object) == nil && !kit.IsTrue(object, v1alpha1.ConditionInUse) {
				q.Add(request(object.GetName())[0])
			}
		},
		DeleteFunc: func(_ context.Context, deleted event.DeleteEvent, q passQueue) {
			if object := used(deleted.Object); object != nil {
				q.Add(request(object.GetName())[0])
			}
		},
	}
}

// parentInUse finds the Pool or Filesystem that a PersistentVolume or VolumeSnapshotContent lies in, if it is of this kind.
func parentInUse(kind string, empty kit.Object) func(client.Object) kit.Object {
	return func(user client.Object) kit.Object {
		var parent owner
		switch user := user.(type) {
		case *corev1.PersistentVolume:
			parent = parentOf(user)
		case *snapshotv1.VolumeSnapshotContent:
			parent = parentOfSnapshot(user)
		}
		if parent.kind != kind {
			return nil
		}
		object := empty.DeepCopyObject().(kit.Object)
		object.SetName(parent.name)
		return object
	}
}

// parentOfSnapshot returns the Pool or Filesystem of one of Keelson's snapshots, also while that is being made.
func parentOfSnapshot(content *snapshotv1.VolumeSnapshotContent) owner {
	for _, text := range []*string{content.Spec.Source.VolumeHandle, content.Spec.Source.SnapshotHandle} {
		if text == nil || content.Spec.Driver != v1alpha1.CSIDriver {
			continue
		}
		if h, err := handle.Parse(*text); err == nil {
			return parentOfHandle(h)
		}
	}
	return owner{}
}

// recordUse leaves the condition of an object that is being deleted to holdsVolumes.
func (p *parentPass) recordUse(ctx context.Context) error {
	if p.object.GetDeletionTimestamp() != nil {
		return nil
	}
	names, err := p.knownVolumes(ctx)
	if err == nil {
		setInUse(p.object, p.owner.kind, names)
	}
	return err
}

// holdsVolumes names the volumes and snapshots that hold up a deletion. Those that Kubernetes no longer
// knows of count too, if the deletion would erase them.
//
// New claims are served for as long as InUse is true. So the deletion goes on only in a pass that begins with InUse
// false, which is certain to see the note of any volume that is still being made.
func (p *parentPass) holdsVolumes(ctx context.Context, open func() (driver.Volumes, error)) error {
	wasInUse := kit.IsTrue(p.object, v1alpha1.ConditionInUse)
	pending, pendingErr := p.pendingVolumes(ctx)
	known, knownErr := p.knownVolumes(ctx)
	if err := errors.Join(pendingErr, knownErr); err != nil {
		return err
	}
	if names := append(known, pending...); len(names) > 0 {
		setInUse(p.object, p.owner.kind, names)
		return kit.Stalled("DeletionBlocked", "The %s keeps serving until these are deleted: %s", p.owner.kind, kit.Names(names))
	}
	unknown, err := p.volumesToErase(ctx, open)
	if err != nil {
		return err
	}
	setInUse(p.object, p.owner.kind, unknown)
	switch {
	case len(unknown) > 0:
		return kit.Stalled("DeletionBlocked", "The %s still holds volumes that have no PersistentVolume: %s. Remove them, or set deletionPolicy to Retain",
			p.owner.kind, kit.Names(unknown))
	case wasInUse:
		return kit.Waiting("Deleting", "The %s is no longer in use, and takes no new claims", p.owner.kind)
	}
	return nil
}

func (p *parentPass) volumesToErase(ctx context.Context, open func() (driver.Volumes, error)) (names []string, err error) {
	if p.policy != v1alpha1.Delete {
		return nil, nil
	}
	volumes, err := open()
	if err == nil {
		names, err = volumes.List(ctx)
	}
	if errors.Is(err, driver.ErrNotFound) || nothingToRelease(err) {
		return nil, nil
	}
	return names, err
}

// pendingVolumes names the volumes that have no PersistentVolume yet.
func (p *parentPass) pendingVolumes(ctx context.Context) ([]string, error) {
	var notes corev1.ConfigMapList
	err := p.Reader.List(ctx, &notes, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy})
	var names []string
	for _, note := range notes.Items {
		h, err := handle.Parse(note.Data[systems.PendingHandle])
		if err == nil && strings.HasPrefix(note.Name, systems.PendingPrefix) && parentOfHandle(h) == p.owner {
			names = append(names, fmt.Sprintf("the new claim %s/%s", note.Data[systems.PendingNamespace], note.Data[systems.PendingClaim]))
		}
	}
	return names, err
}

func (p *parentPass) knownVolumes(ctx context.Context) ([]string, error) {
	var volumes corev1.PersistentVolumeList
	var contents snapshotv1.VolumeSnapshotContentList
	for _, list := range []client.ObjectList{&volumes, &contents} {
		if err := p.Client.List(ctx, list, client.MatchingFields{indexParent: p.owner.String()}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	names := nameVolumes(volumes.Items)
	for _, content := range contents.Items {
		names = append(names, fmt.Sprintf("snapshot %s/%s", content.Spec.VolumeSnapshotRef.Namespace, content.Spec.VolumeSnapshotRef.Name))
	}
	slices.Sort(names)
	return names, nil
}

func nameVolumes(volumes []corev1.PersistentVolume) []string {
	var names []string
	for _, pv := range volumes {
		name := "volume " + pv.Name
		if claim := pv.Spec.ClaimRef; claim != nil {
			name += fmt.Sprintf(" (claim %s/%s)", claim.Namespace, claim.Name)
		}
		names = append(names, name)
	}
	return names
}
