package volumes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// earlierPoint is a VolumeSnapshot, or a claim in a Backup, that a claim can be rolled back to.
type earlierPoint struct {
	uid types.UID
	// claim is the one that it was taken of.
	claim string
	taken time.Time
	size  *resource.Quantity
	// One of these makes a new claim start from it.
	dataSource  *corev1.TypedLocalObjectReference
	annotations map[string]string
}

// findPoint refuses a point whose restore would stay Pending.
func findPoint(ctx context.Context, api client.Reader, old boundClaim, name string) (earlierPoint, error) {
	key, snapshot, backup := client.ObjectKey{Namespace: old.Namespace, Name: name}, &snapshotv1.VolumeSnapshot{}, &v1alpha1.Backup{}
	if err := api.Get(ctx, key, snapshot); err == nil {
		return pointOfSnapshot(ctx, api, old, snapshot)
	} else if !apierrors.IsNotFound(err) {
		return earlierPoint{}, err
	}
	if err := api.Get(ctx, key, backup); apierrors.IsNotFound(err) {
		return earlierPoint{}, fmt.Errorf("there is no VolumeSnapshot or Backup %q. To list them, run: kubectl -n %s get volumesnapshots,backups", name, key.Namespace)
	} else if err != nil {
		return earlierPoint{}, err
	}
	return pointOfBackup(old, backup)
}

func modeOf(mode *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
	return ptr.Deref(mode, corev1.PersistentVolumeFilesystem)
}

func pointOfSnapshot(ctx context.Context, api client.Reader, old boundClaim, snapshot *snapshotv1.VolumeSnapshot) (none earlierPoint, _ error) {
	status, content, key := snapshot.Status, &snapshotv1.VolumeSnapshotContent{}, client.ObjectKeyFromObject(old)
	if status == nil || !ptr.Deref(status.ReadyToUse, false) || status.CreationTime == nil {
		return none, fmt.Errorf("the snapshot %s is not ready to use", snapshot.Name)
	}
	if err := api.Get(ctx, client.ObjectKey{Name: ptr.Deref(status.BoundVolumeSnapshotContentName, "")}, content); err != nil {
		return none, err
	}
	taken, err := handle.Parse(ptr.Deref(ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{}).SnapshotHandle, ""))
	switch mode := content.Spec.SourceVolumeMode; {
	case err != nil:
		return none, fmt.Errorf("the snapshot %s is not Keelson's: %w", snapshot.Name, err)
	case taken.Kind != old.handle.Kind:
		return none, fmt.Errorf("the snapshot %s is of a %s volume, and %s has a %s volume", snapshot.Name, taken.Kind, key, old.handle.Kind)
	case mode != nil && *mode != modeOf(old.Spec.VolumeMode):
		return none, fmt.Errorf("the snapshot %s has the volumeMode %s, and %s has the other", snapshot.Name, *mode, key)
	}
	return earlierPoint{
		uid: snapshot.UID, taken: status.CreationTime.Time, size: status.RestoreSize,
		claim:      ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, cmp.Or(snapshot.Annotations[v1alpha1.AnnotationTakenOf], "the snapshot's source")),
		dataSource: &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshot.Name},
	}, nil
}

func pointOfBackup(old boundClaim, backup *v1alpha1.Backup) (none earlierPoint, _ error) {
	item, was := backup.Status.Item(old.Name, false), corev1.PersistentVolumeClaim{}
	switch {
	case backup.Status.CompletedAt == nil || backup.IsErasing() || (item != nil && item.Damage != ""):
		return none, fmt.Errorf("the Backup %s is not ready: %s", backup.Name, kit.Condition(backup, v1alpha1.ConditionReady).Message)
	case item == nil:
		return none, fmt.Errorf("the Backup %s has no claim %s", backup.Name, old.Name)
	}
	if err := json.Unmarshal(item.Manifest.Raw, &was); err != nil {
		return none, err
	} else if mode := modeOf(was.Spec.VolumeMode); mode != modeOf(old.Spec.VolumeMode) {
		return none, fmt.Errorf("the claim had the volumeMode %s in the Backup %s, and now has the other", mode, backup.Name)
	}
	return earlierPoint{
		uid: backup.UID, claim: old.Name, taken: backup.Status.TakenAt.Time, size: resource.NewQuantity(item.Size, resource.BinarySI),
		annotations: map[string]string{v1alpha1.AnnotationRestore: path.Join(backup.Namespace, backup.Name, old.Name)},
	}, nil
}
