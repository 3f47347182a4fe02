package targets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// NamesPolicy reports whether the request leaves the choice of a Backup to Keelson.
func (r Request) NamesPolicy() bool {
	return strings.HasPrefix(string(r), v1alpha1.KindBackupPolicy+"/")
}

// Found is the data that answers a Request.
type Found struct {
	v1alpha1.RestoreSource
	Item v1alpha1.BackupItem
	// Snapshot is the handle of the data if the Backup has no target.
	Snapshot string

	point *v1alpha1.RestorePoint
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

// search is the answering of one Request.
type search struct {
	*Targets
	// from is the Backup or the BackupPolicy that the request names.
	from client.ObjectKey
	// into is the namespace of the claim or Bucket that asks, and wanted has the name and the form of its item.
	into   string
	wanted v1alpha1.BackupItem
}

func (t *Targets) searchFor(request Request, into string) (search, error) {
	parts := strings.Split(string(request), "/")
	if len(parts) != 4 || slices.Contains(parts, "") {
		return search{}, kit.Stalled("InvalidRequest", "The annotation %s must be NAMESPACE/BACKUP/NAME, such as shop/before-upgrade/data", v1alpha1.AnnotationRestore)
	} else if parts[0] != v1alpha1.KindBackup && (!request.NamesPolicy() || parts[1] != into) {
		return search{}, kit.Stalled("InvalidRequest", "The dataSourceRef must have the kind Backup or BackupPolicy, not %s", parts[0])
	}
	return search{t, client.ObjectKey{Namespace: parts[1], Name: parts[2]}, into, v1alpha1.BackupItem{Name: parts[3]}}, nil
}

// FindForBucket answers the request of a Bucket in a namespace. It returns nil, and no error, only if it is certain that the
// request names a policy and that there has never been a backup of the Bucket.
func (t *Targets) FindForBucket(ctx context.Context, request Request, into string) (*Found, error) {
	s, err := t.searchFor(request, into)
	if err != nil {
		return nil, err
	}
	if s.wanted.Form = v1alpha1.FormObjects; !request.NamesPolicy() {
		return s.inBackup(ctx, s.from)
	}
	offered, err := s.offered(ctx)
	if err != nil {
		return nil, err
	}
	newest := offered.newestWith(s.wanted)
	if err := offered.checkOneOrigin(newest, s.wanted); newest == nil || err != nil {
		return nil, err
	}
	return s.inCandidate(ctx, newest)
}

// FindForClaim does the same for the claim that is to get a volume, and records the answer. Claims that were taken at one
// instant get the same Backup, or an error that says why they cannot.
func (t *Targets) FindForClaim(ctx context.Context, request Request, key client.ObjectKey, volume string) (found *Found, _ error) {
	s, err := t.searchFor(request, key.Namespace)
	if err != nil {
		return nil, err
	}
	var offered offer
	if request.NamesPolicy() {
		offered, err = s.offered(ctx)
	} else {
		found, err = s.inBackup(ctx, s.from)
	}
	if err != nil {
		return nil, err
	}
	t.choosing.Lock()
	defer t.choosing.Unlock()
	known, err := t.readLedger(ctx, key.Namespace)
	if err != nil {
		return nil, err
	}
	claim := known.claims[key.Name]
	if claim == nil || "pvc-"+string(claim.UID) != volume {
		return nil, errors.New("the claim has been deleted")
	}
	if request.NamesPolicy() {
		chosen, err := offered.choose(claim, known)
		if chosen != nil {
			found, err = s.inCandidate(ctx, chosen)
		}
		if err != nil {
			return nil, err
		}
	}
	known.enter(claim, request, found)
	return found, t.writeLedger(ctx, key.Namespace, known)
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
	found := &Found{Item: *item, RestoreSource: v1alpha1.RestoreSource{Backup: name}, point: point}
	if target != "" {
		found.Target, found.Repository, found.ResticID = target, catalog.Repository(point.Origin, namespace), item.ResticID
		return found, nil
	}
	snapshot, err := SnapshotOf(point, item)
	found.Snapshot = snapshot.String()
	return found, err
}

func (s search) inCandidate(ctx context.Context, c *candidate) (*Found, error) {
	if c.target == "" {
		return s.inBackup(ctx, client.ObjectKey{Namespace: s.into, Name: c.name})
	}
	return s.found(c.name, c.target, s.into, c.RestorePoint)
}

// offered lists the Backups that can answer a request for a policy.
func (s search) offered(ctx context.Context) (o offer, _ error) {
	policy, backups := &v1alpha1.BackupPolicy{}, &v1alpha1.BackupList{}
	if err := s.Client.Get(ctx, s.from, policy); apierrors.IsNotFound(err) {
		return o, kit.Waiting("PolicyMissing", "There is no BackupPolicy %q; this goes on by itself once it has been applied", s.from.Name)
	} else if err != nil {
		return o, err
	}
	if err := s.Reader.List(ctx, backups, client.InNamespace(s.into)); err != nil {
		return o, err
	}
	slices.SortFunc(backups.Items, func(a, b v1alpha1.Backup) int {
		return catalog.NewestFirst(&a.Status.RestorePoint, &b.Status.RestorePoint)
	})
	if o.namespace, o.policy = s.into, policy.Name; policy.Spec.Target != "" {
		if err := s.addTarget(ctx, &o, policy.Spec.Target, backups.Items); err != nil {
			return o, err
		}
	}
	for _, backup := range backups.Items {
		if backup.Spec.Policy == policy.Name && backup.Status.CompletedAt != nil && !backup.IsErasing() {
			o.others = append(o.others, &candidate{RestorePoint: &backup.Status.RestorePoint, name: backup.Name, policy: policy.Name})
		}
	}
	return o, nil
}

// addTarget asks the target itself, since its backups may not have been listed yet.
func (s search) addTarget(ctx context.Context, o *offer, name string, backups []v1alpha1.Backup) error {
	target, err := s.Usable(ctx, name, s.into)
	if err != nil {
		return err
	}
	if err := target.Catalog.RefreshNamespace(ctx, s.into); err != nil {
		return err
	}
	records, unreadable := target.Catalog.In(s.into)
	if len(unreadable) > 0 {
		return kit.Stalled("CatalogDamaged", "It cannot be told which backup is the newest, because in BackupTarget %s, %s. "+
			"Name a Backup instead, or remove that object", name, unreadable[0])
	}
	o.origin = target.Status.Origin
	for _, record := range records {
		if record.Origin == o.origin && slices.ContainsFunc(backups, func(b v1alpha1.Backup) bool { return b.Status.ID == record.ID && b.IsErasing() }) {
			continue
		}
		c := &candidate{RestorePoint: &record.RestorePoint, name: record.Name, policy: record.Policy, target: name, joined: target.Catalog.Joined(record.Origin)}
		// The object is the first to know what a verification has found.
		if i := slices.IndexFunc(backups, func(b v1alpha1.Backup) bool { return b.Status.ID == record.ID && b.Status.CompletedAt != nil }); i >= 0 {
			c.name, c.RestorePoint = backups[i].Name, &backups[i].Status.RestorePoint
		}
		o.inTarget = append(o.inTarget, c)
	}
	return nil
}
