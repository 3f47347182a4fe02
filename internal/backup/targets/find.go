package targets

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// Request is what a claim or a Bucket asks to be filled from, as KIND/NAMESPACE/NAME/ITEM. It is empty if it asks for nothing.
type Request string

func requestOf(object client.Object, kind, name string) Request {
	if override := object.GetAnnotations()[v1alpha1.AnnotationRestore]; override != "" {
		return Request(v1alpha1.KindBackup + "/" + override)
	} else if kind == "" {
		return ""
	}
	return Request(strings.Join([]string{kind, object.GetNamespace(), name, object.GetName()}, "/"))
}

// RequestOfClaim reads a claim's annotation and its dataSourceRef.
func RequestOfClaim(claim *corev1.PersistentVolumeClaim) Request {
	if ref := claim.Spec.DataSourceRef; ref != nil && ptr.Deref(ref.APIGroup, "") == v1alpha1.GroupVersion.Group {
		return requestOf(claim, ref.Kind, ref.Name)
	}
	return requestOf(claim, "", "")
}

// RequestOfBucket does the same for a Bucket.
func RequestOfBucket(bucket *v1alpha1.Bucket) Request {
	ref := ptr.Deref(bucket.Spec.DataSourceRef, v1alpha1.BackupReference{})
	return requestOf(bucket, ref.Kind, ref.Name)
}

// Names reports whether the request is for this very Backup.
func (r Request) Names(backup client.Object) bool {
	return strings.HasPrefix(string(r), v1alpha1.KindBackup+"/"+backup.GetNamespace()+"/"+backup.GetName()+"/")
}

// Found is the data that answers a Request.
type Found struct {
	v1alpha1.RestoreSource
	Item v1alpha1.BackupItem
	// Snapshot is the handle of the data if the Backup has no target.
	Snapshot string
}

// GroupName names the snapshots that a backup takes at one instant.
func GroupName(point *v1alpha1.RestorePoint, group int32) string {
	return fmt.Sprintf("backup-%s-%d", point.ID, group)
}

// SnapshotOf returns the handle of an item's snapshot.
func SnapshotOf(point *v1alpha1.RestorePoint, item *v1alpha1.BackupItem) (handle.Handle, error) {
	volume, err := handle.Parse(item.Volume)
	if err != nil {
		return volume, err
	}
	return volume.InGroup(GroupName(point, item.Group)), nil
}

// search is one call of Find.
type search struct {
	*Targets
	// into is the namespace of the claim or Bucket that asks, and wanted has the name and the form of its item.
	into   string
	wanted v1alpha1.BackupItem
}

// Find answers the request of a claim or a Bucket in a namespace. It returns nil, and no error, only if it is certain that the
// request names a policy and that there has never been a backup of the item.
func (t *Targets) Find(ctx context.Context, request Request, into string, bucket bool) (*Found, error) {
	parts := strings.Split(string(request), "/")
	if len(parts) != 4 || slices.Contains(parts, "") {
		return nil, kit.Stalled("InvalidRequest", "The annotation %s must be NAMESPACE/BACKUP/NAME, such as shop/before-upgrade/data", v1alpha1.AnnotationRestore)
	}
	s, key := search{t, into, v1alpha1.BackupItem{Name: parts[3]}}, client.ObjectKey{Namespace: parts[1], Name: parts[2]}
	if bucket {
		s.wanted.Form = v1alpha1.FormObjects
	}
	switch {
	case parts[0] == v1alpha1.KindBackup:
		return s.inBackup(ctx, key)
	case parts[0] == v1alpha1.KindBackupPolicy && key.Namespace == into:
		return s.inPolicy(ctx, key)
	}
	return nil, kit.Stalled("InvalidRequest", "The dataSourceRef must have the kind Backup or BackupPolicy, not %s", parts[0])
}

func (s search) itemIn(point *v1alpha1.RestorePoint) *v1alpha1.BackupItem {
	return point.Item(s.wanted.Name, s.wanted.IsBucket())
}

func (s search) inBackup(ctx context.Context, key client.ObjectKey) (*Found, error) {
	backup := &v1alpha1.Backup{}
	err := s.Client.Get(ctx, key, backup)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case key.Namespace != s.into && !slices.Contains(backup.Spec.SharedWith, s.into):
		// The answer is the same whether or not it exists.
		return nil, kit.Waiting("BackupNotShared", "There is no Backup %s that has %s in its spec.sharedWith", key, s.into)
	case err != nil:
		return nil, kit.Waiting("BackupMissing", "There is no Backup %q. Those in a BackupTarget are listed once that is Ready", key.Name)
	case backup.Status.CompletedAt == nil || backup.IsErasing() || backup.DeletionTimestamp != nil:
		return nil, kit.Waiting("BackupNotReady", "Backup %s is not ready: %s", key.Name, kit.Condition(backup, v1alpha1.ConditionReady).Message)
	}
	if target := backup.Status.Target; target != "" {
		// Both namespaces must be allowed.
		for _, namespace := range []string{key.Namespace, s.into} {
			if _, err := s.Usable(ctx, target, namespace); err != nil {
				return nil, err
			}
		}
	}
	return s.found(backup.Name, backup.Status.Target, key.Namespace, &backup.Status.RestorePoint)
}

func (s search) found(name, target, namespace string, point *v1alpha1.RestorePoint) (*Found, error) {
	item := s.itemIn(point)
	if item == nil {
		return nil, kit.Stalled("NotInBackup", "Backup %s has no %s", name, s.wanted)
	} else if item.Damage != "" {
		return nil, kit.Stalled("Damaged", "The %s is damaged in Backup %s. To use an earlier Backup, give this object the annotation %s: %s/BACKUP/%s",
			item, name, v1alpha1.AnnotationRestore, namespace, item.Name)
	}
	found := &Found{Item: *item, RestoreSource: v1alpha1.RestoreSource{Backup: name}}
	if target != "" {
		found.Target, found.Repository, found.ResticID = target, catalog.Repository(point.Origin, namespace), item.ResticID
		return found, nil
	}
	snapshot, err := SnapshotOf(point, item)
	found.Snapshot = snapshot.String()
	return found, err
}

func (s search) inPolicy(ctx context.Context, key client.ObjectKey) (*Found, error) {
	policy, backups := &v1alpha1.BackupPolicy{}, &v1alpha1.BackupList{}
	if err := s.Client.Get(ctx, key, policy); apierrors.IsNotFound(err) {
		return nil, kit.Waiting("PolicyMissing", "There is no BackupPolicy %q; this goes on by itself once it has been applied", key.Name)
	} else if err != nil {
		return nil, err
	}
	if err := s.Reader.List(ctx, backups, client.InNamespace(key.Namespace)); err != nil {
		return nil, err
	}
	slices.SortFunc(backups.Items, func(a, b v1alpha1.Backup) int {
		return catalog.NewestFirst(&a.Status.RestorePoint, &b.Status.RestorePoint)
	})
	if policy.Spec.Target != "" {
		if found, err := s.inTarget(ctx, policy, backups.Items); found != nil || err != nil {
			return found, err
		}
	}
	// The policy has no target, or may have had another.
	for _, backup := range backups.Items {
		if backup.Spec.Policy == policy.Name && backup.Status.CompletedAt != nil && !backup.IsErasing() && s.itemIn(&backup.Status.RestorePoint) != nil {
			return s.inBackup(ctx, client.ObjectKeyFromObject(&backup))
		}
	}
	return nil, nil
}

// inTarget asks the target itself, since its backups may not have been listed yet.
func (s search) inTarget(ctx context.Context, policy *v1alpha1.BackupPolicy, backups []v1alpha1.Backup) (*Found, error) {
	target, err := s.Usable(ctx, policy.Spec.Target, policy.Namespace)
	if err != nil {
		return nil, err
	}
	if err := target.Catalog.RefreshNamespace(ctx, policy.Namespace); err != nil {
		return nil, err
	}
	records, unreadable := target.Catalog.In(policy.Namespace)
	if len(unreadable) > 0 {
		return nil, kit.Stalled("CatalogDamaged", "It cannot be told which backup is the newest, because in BackupTarget %s, %s. "+
			"Name a Backup instead, or remove that object", target.Name, unreadable[0])
	}
	records = slices.DeleteFunc(records, func(r *catalog.Record) bool {
		return s.itemIn(&r.RestorePoint) == nil || slices.ContainsFunc(backups, func(b v1alpha1.Backup) bool {
			return b.Status.ID == r.ID && b.IsErasing() && r.Origin == target.Status.Origin
		})
	})
	record := preferred(records, policy.Name, target.Status.Origin)
	if record == nil {
		return nil, nil
	}
	if rival := rivalOf(record, target.Catalog.Joined(record.Origin), records); rival != nil && record.Origin != target.Status.Origin {
		return nil, kit.Stalled("SeveralOrigins", "Two other Kubernetes clusters have backed up a %s side by side, most recently as %s and %s. "+
			"Choose one with: keelson backup restore BACKUP -n %s", s.wanted, record.Name, rival.Name, policy.Namespace)
	}
	for _, backup := range backups {
		// The object is the first to know what a verification has found.
		if backup.Status.ID == record.ID && backup.Status.CompletedAt != nil {
			return s.found(backup.Name, target.Name, policy.Namespace, &backup.Status.RestorePoint)
		}
	}
	return s.found(record.Name, target.Name, policy.Namespace, &record.RestorePoint)
}

// preferred takes records with the newest first. This cluster's own come before those of another, which may be a test cluster
// with the same names. Another policy's serve too, so that renaming a policy never leads to an empty volume.
func preferred(records []*catalog.Record, policy, origin string) *catalog.Record {
	if len(records) == 0 {
		return nil
	} else if !slices.ContainsFunc(records, func(r *catalog.Record) bool { return r.Origin == origin }) {
		origin = records[0].Origin
	}
	for _, anyPolicy := range []bool{false, true} {
		if i := slices.IndexFunc(records, func(r *catalog.Record) bool { return r.Origin == origin && (anyPolicy || r.Policy == policy) }); i >= 0 {
			return records[i]
		}
	}
	return nil
}

// rivalOf returns a record from a third cluster that ran beside the chosen one's. One that had stopped before the chosen one's
// began is only its predecessor.
func rivalOf(chosen *catalog.Record, joined time.Time, records []*catalog.Record) *catalog.Record {
	if i := slices.IndexFunc(records, func(r *catalog.Record) bool { return r.Origin != chosen.Origin && r.TakenAt.After(joined) }); i >= 0 {
		return records[i]
	}
	return nil
}
