package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// parentPass holds the steps shared by the kinds that are parents of volumes.
type parentPass struct {
	dataPass
	class  v1alpha1.ClassOptions
	fsType string
	kind   v1alpha1.VolumeKind
	// className and lost are the fields of the status.
	className *string
	lost      **v1alpha1.LostVolumes
}

func (e *Env) watchParent(mgr manager.Manager, empty client.Object, list client.ObjectList, kind string) *builder.Builder {
	return e.watchData(mgr, empty, list, kind).
		Watches(&storagev1.StorageClass{}, enqueueOwner(kind)).
		Watches(&snapshotv1.VolumeSnapshotClass{}, enqueueOwner(kind)).
		Watches(&corev1.PersistentVolume{}, enqueueNamed(func(obj client.Object) string {
			if parent := parentOf(obj.(*corev1.PersistentVolume)); parent.kind == kind {
				return parent.name
			}
			return ""
		}), builder.WithPredicates(onlyDeletions))
}

func (p *parentPass) usable(context.Context) error { return p.state.Unusable }

func (p *parentPass) summary() string {
	return fmt.Sprintf("Claims can use the class %s", *p.className)
}

// holdsVolumes names the volumes and snapshots that hold up a deletion. Those that Kubernetes no longer
// knows of count too, if the deletion would erase them.
func (p *parentPass) holdsVolumes(ctx context.Context, open func() (driver.Volumes, error)) error {
	names, err := p.knownVolumes(ctx)
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return kit.Stalled("DeletionBlocked", "The %s keeps serving until these are deleted: %s", p.owner.kind, kit.Names(names))
	}
	if p.policy != v1alpha1.Delete {
		return nil
	}
	volumes, err := open()
	if err == nil {
		names, err = volumes.List(ctx)
	}
	if len(names) > 0 {
		return kit.Stalled("DeletionBlocked", "The %s still holds volumes that have no PersistentVolume: %s. Remove them, or set deletionPolicy to Retain",
			p.owner.kind, kit.Names(names))
	}
	if errors.Is(err, driver.ErrNotFound) || nothingToRelease(err) {
		return nil
	}
	return err
}

func (p *parentPass) knownVolumes(ctx context.Context) ([]string, error) {
	var volumes corev1.PersistentVolumeList
	if err := p.Client.List(ctx, &volumes, client.MatchingFields{indexParent: p.owner.String()}); err != nil {
		return nil, err
	}
	names := nameVolumes(volumes.Items)
	var contents snapshotv1.VolumeSnapshotContentList
	if err := p.Reader.List(ctx, &contents); err != nil {
		return nil, err
	}
	for _, content := range contents.Items {
		if content.Spec.Driver != v1alpha1.CSIDriver || content.Status == nil || content.Status.SnapshotHandle == nil {
			continue
		}
		if h, err := handle.Parse(*content.Status.SnapshotHandle); err == nil && parentOfHandle(h) == p.owner {
			names = append(names, fmt.Sprintf("snapshot %s/%s", content.Spec.VolumeSnapshotRef.Namespace, content.Spec.VolumeSnapshotRef.Name))
		}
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
