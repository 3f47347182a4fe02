package backups

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/utils"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/kit"
)

// A Backup's snapshots are taken in groups, and then given to Kubernetes as VolumeSnapshots. From then on they are deleted like
// any others, with their namespace for example.

const reasonSnapshotFailed = "SnapshotFailed"

func hasSnapshots(b *v1alpha1.Backup) bool {
	return slices.ContainsFunc(b.Status.Items, func(item v1alpha1.BackupItem) bool { return item.VolumeSnapshot != "" })
}

func (r backupReconciler) groups() (groups []int32) {
	for _, item := range r.status.Items {
		if item.Group != 0 && !slices.Contains(groups, item.Group) {
			groups = append(groups, item.Group)
		}
	}
	return groups
}

// takeSnapshots takes all groups at the start, however long the items then wait for a mover.
func (r backupReconciler) takeSnapshots(ctx context.Context) error {
	var progress error
	for _, group := range r.groups() {
		var members []*v1alpha1.BackupItem
		for i := range r.status.Items {
			if r.status.Items[i].Group == group {
				members = append(members, &r.status.Items[i])
			}
		}
		name := targets.GroupName(&r.status.RestorePoint, group)
		if members[0].VolumeSnapshot != "" {
			if err := r.volumes.ForgetGroup(ctx, name); err != nil {
				return err
			}
			continue
		}
		if err := r.takeGroup(ctx, name, members); err != nil {
			return err
		}
		progress = kit.Waiting("Snapshotting", "The snapshots have been taken")
	}
	return progress
}

func (r backupReconciler) takeGroup(ctx context.Context, name string, members []*v1alpha1.BackupItem) error {
	var volumes []string
	for _, item := range members {
		if has, err := r.stillHas(ctx, item); err != nil {
			return err
		} else if !has {
			if err := r.deleteSnapshots(ctx, func(other *v1alpha1.BackupItem) bool { return other.Group == item.Group }); err != nil {
				return err
			}
			return r.leaveOut(*item)
		}
		volumes = append(volumes, item.Volume)
	}
	if failure := r.status.Mover.Failure; isHopeless(failure, time.Now()) {
		return r.giveUp(ctx, *members[0], failure.Message)
	} else if !targets.IsPausing(&r.status.Mover) {
		err := r.takeAndPublish(ctx, name, members, volumes)
		if err == nil {
			r.status.Mover.Failure = nil
			return nil
		}
		targets.NoteFailure(&r.status.Mover, reasonSnapshotFailed, status.Convert(err).Message())
	}
	return kit.Waiting(reasonSnapshotFailed, "The snapshot of the %s cannot be taken, and is tried again: %s", members[0], r.status.Mover.Failure.Message)
}

func (r backupReconciler) takeAndPublish(ctx context.Context, name string, members []*v1alpha1.BackupItem, volumes []string) error {
	snapshots, consistency, err := r.volumes.TakeGroup(ctx, name, volumes)
	if err != nil {
		return err
	}
	for i, item := range members {
		if err := r.publish(ctx, item, snapshots[i]); err != nil {
			return err
		}
	}
	for i, item := range members {
		// The volume may have grown since the plan.
		item.VolumeSnapshot, item.Consistency, item.Size = r.snapshotMeta(item).Name, consistency, max(item.Size, snapshots[i].SizeBytes)
	}
	return nil
}

func (r backupReconciler) snapshotMeta(item *v1alpha1.BackupItem) metav1.ObjectMeta {
	name, sum := r.backup.Name+"-"+item.Name, sha256.Sum256([]byte(r.status.ID+item.Name))
	return metav1.ObjectMeta{
		Namespace: r.backup.Namespace, Name: fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), 240)], ".-"), sum[:3]),
		Labels: map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelNoBackup: "true"},
	}
}

func (r backupReconciler) contentMeta(item *v1alpha1.BackupItem) metav1.ObjectMeta {
	sum := sha256.Sum256([]byte(r.status.ID + item.Name))
	return metav1.ObjectMeta{Name: fmt.Sprintf("backup-%x", sum[:16]), Labels: r.snapshotMeta(item).Labels}
}

// publish makes the VolumeSnapshot for a snapshot that exists.
func (r backupReconciler) publish(ctx context.Context, item *v1alpha1.BackupItem, taken *spec.Snapshot) error {
	var claim corev1.PersistentVolumeClaim
	if err := json.Unmarshal(item.Manifest.Raw, &claim); err != nil {
		return err
	}
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: r.snapshotMeta(item)}
	content := &snapshotv1.VolumeSnapshotContent{ObjectMeta: r.contentMeta(item), Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: v1alpha1.CSIDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, SourceVolumeMode: claim.Spec.VolumeMode,
		Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &taken.SnapshotId},
		VolumeSnapshotRef: corev1.ObjectReference{Namespace: snapshot.Namespace, Name: snapshot.Name},
	}}
	// Without it, a deletion in the first moment would leave the snapshot behind.
	content.Finalizers = []string{utils.VolumeSnapshotContentFinalizer}
	snapshot.Spec.Source.VolumeSnapshotContentName = &content.Name
	snapshot.Annotations = map[string]string{v1alpha1.AnnotationTakenOf: item.Name}
	if err := r.Client.Create(ctx, content); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	// Kubernetes would ask CSI's ListSnapshots for these, which Keelson does not offer.
	patch := client.MergeFrom(content.DeepCopy())
	content.Status = &snapshotv1.VolumeSnapshotContentStatus{
		SnapshotHandle: &taken.SnapshotId, RestoreSize: &taken.SizeBytes, CreationTime: new(taken.CreationTime.AsTime().UnixNano()), ReadyToUse: new(true),
	}
	if err := r.Client.Status().Patch(ctx, content, patch); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.Client.Create(ctx, snapshot))
}

func (r backupReconciler) readSnapshot(ctx context.Context, item *v1alpha1.BackupItem) (*snapshotv1.VolumeSnapshot, error) {
	key, snapshot := client.ObjectKey{Namespace: r.backup.Namespace, Name: item.VolumeSnapshot}, &snapshotv1.VolumeSnapshot{}
	err := r.Client.Get(ctx, key, snapshot)
	if apierrors.IsNotFound(err) {
		// The cache may be behind.
		err = r.Reader.Get(ctx, key, snapshot)
	}
	if apierrors.IsNotFound(err) || snapshot.DeletionTimestamp != nil {
		return nil, kit.Stalled(reasonSnapshotGone, "The VolumeSnapshot %s of the %s has been deleted", key.Name, item)
	}
	return snapshot, err
}

func (r backupReconciler) checkSnapshot(ctx context.Context, item *v1alpha1.BackupItem) error {
	_, err := r.readSnapshot(ctx, item)
	return err
}

func (r backupReconciler) checkSnapshots(ctx context.Context) (err error) {
	for i := range r.status.Items {
		gone := r.checkSnapshot(ctx, &r.status.Items[i])
		if err = errors.Join(err, gone); kit.IsStalled(gone) {
			r.status.Items[i].Damage = v1alpha1.DamageMissing
		}
	}
	return err
}

// awaitSnapshots returns nil once each VolumeSnapshot is ready to use, or has been deleted again.
func (r backupReconciler) awaitSnapshots(ctx context.Context) error {
	for i := range r.status.Items {
		snapshot, err := r.readSnapshot(ctx, &r.status.Items[i])
		if err != nil && !kit.IsStalled(err) {
			return err
		} else if err == nil && !utils.IsSnapshotReady(snapshot) {
			return kit.Waiting("Snapshotting", "Waiting for Kubernetes' snapshot controller to make VolumeSnapshot %s ready", snapshot.Name)
		}
	}
	return nil
}

// releaseSnapshots deletes those of a Backup in a target. The policy's newest Backup keeps those of its block volumes, from
// which the next one counts the changes.
func (r backupReconciler) releaseSnapshots(ctx context.Context) error {
	if r.status.Target == "" || !hasSnapshots(r.backup) {
		return nil
	}
	policy := &v1alpha1.BackupPolicy{}
	policyErr := r.Client.Get(ctx, client.ObjectKey{Namespace: r.backup.Namespace, Name: r.backup.Spec.Policy}, policy)
	h, err := r.historyOf(ctx, r.backup.Namespace, r.backup.Spec.Policy, r.status.Target)
	if err := cmp.Or(client.IgnoreNotFound(policyErr), err); err != nil {
		return err
	}
	isBase := policy.Spec.Target == r.status.Target && (len(h.complete) == 0 || h.complete[0].UID == r.backup.UID ||
		catalog.NewestFirst(&r.status.RestorePoint, &h.complete[0].Status.RestorePoint) < 0)
	return r.deleteSnapshots(ctx, func(item *v1alpha1.BackupItem) bool {
		return item.VolumeSnapshot != "" && (!isBase || item.Form != v1alpha1.FormImage)
	})
}

// deleteSnapshots deletes those of some items, however far their making has come.
func (r backupReconciler) deleteSnapshots(ctx context.Context, chosen func(*v1alpha1.BackupItem) bool) error {
	for i := range r.status.Items {
		item := &r.status.Items[i]
		if item.Group == 0 || !chosen(item) || (r.status.CompletedAt != nil && item.VolumeSnapshot == "") {
			continue
		}
		for _, object := range []client.Object{
			&snapshotv1.VolumeSnapshot{ObjectMeta: r.snapshotMeta(item)}, &snapshotv1.VolumeSnapshotContent{ObjectMeta: r.contentMeta(item)},
		} {
			if err := r.Client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		if r.status.CompletedAt == nil {
			if err := r.volumes.DropGroup(ctx, targets.GroupName(&r.status.RestorePoint, item.Group)); err != nil {
				return err
			}
		}
		item.VolumeSnapshot = ""
	}
	return nil
}
