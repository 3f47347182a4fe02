package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// Backups is how well the data is protected.
type Backups struct {
	// Now is the API server's time.
	Now      time.Time      `json:"now"`
	Policies []BackupPolicy `json:"policies"`
	// ClaimsWithout names, as namespace/name, the claims that are in no policy's last good Backup.
	ClaimsWithout []string `json:"claimsWithoutBackup,omitempty"`
}

// BackupPolicy is the state of one policy.
type BackupPolicy struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Target is absent if the policy only takes snapshots.
	Target  string `json:"target,omitempty"`
	Ready   bool   `json:"ready"`
	Message string `json:"message,omitempty"`
	// Trouble says why its Backups are failing, damaged or overdue.
	Trouble       string     `json:"trouble,omitempty"`
	Overdue       bool       `json:"overdue,omitempty"`
	LastGood      *time.Time `json:"lastGood,omitempty"`
	LastVerified  *time.Time `json:"lastVerified,omitempty"`
	VerifySeconds int64      `json:"verifySeconds,omitempty"`
}

// overdueAfter is the time that the alert KeelsonBackupOverdue allows a Backup too.
const overdueAfter = 3 * time.Hour

type backupObjects struct {
	targets  v1alpha1.BackupTargetList
	policies v1alpha1.BackupPolicyList
	volumes  corev1.PersistentVolumeList
}

func (o *backupObjects) inUse() bool { return len(o.targets.Items)+len(o.policies.Items) > 0 }

func (o *backupObjects) read(ctx context.Context, api client.Reader) error {
	if err := cmp.Or(listIfAllowed(ctx, api, &o.targets), listIfAllowed(ctx, api, &o.policies)); err != nil || !o.inUse() {
		return err
	}
	return listIfAllowed(ctx, api, &o.volumes)
}

func (o *backupObjects) report(now time.Time) *Backups {
	if !o.inUse() {
		return nil
	}
	b, backedUp := &Backups{Now: now, Policies: []BackupPolicy{}}, o.policies.LastBackups()
	for i := range o.policies.Items {
		b.Policies = append(b.Policies, policyOf(&o.policies.Items[i], now))
	}
	for _, pv := range o.volumes.Items {
		ref := pv.Spec.ClaimRef
		if ref == nil || pv.Status.Phase != corev1.VolumeBound || owned.HandleOf(&pv).Name == "" || mover.IsJobs(&pv) {
			continue
		}
		if _, has := backedUp[v1alpha1.ClaimName{Namespace: ref.Namespace, Name: ref.Name}]; !has {
			b.ClaimsWithout = append(b.ClaimsWithout, ref.Namespace+"/"+ref.Name)
		}
	}
	slices.Sort(b.ClaimsWithout)
	return b
}

// lastBackupsOf reads each policy's last good Backup, since the policy's status names only the claims in it.
func lastBackupsOf(ctx context.Context, api client.Reader, buckets []v1alpha1.Bucket) (map[client.ObjectKey]time.Time, error) {
	var policies v1alpha1.BackupPolicyList
	if err := listIfAllowed(ctx, api, &policies); err != nil {
		return nil, err
	}
	last := map[client.ObjectKey]time.Time{}
	for _, policy := range policies.Items {
		good, backup := policy.Status.LastGood, &v1alpha1.Backup{}
		if good == nil || !slices.ContainsFunc(buckets, func(b v1alpha1.Bucket) bool { return b.Namespace == policy.Namespace }) {
			continue
		}
		if err := api.Get(ctx, client.ObjectKey{Namespace: policy.Namespace, Name: good.Name}, backup); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, item := range backup.Status.Items {
			if key := (client.ObjectKey{Namespace: policy.Namespace, Name: item.Name}); item.IsBucket() && good.TakenAt.After(last[key]) {
				last[key] = good.TakenAt.Time
			}
		}
	}
	return last, nil
}

func policyOf(from *v1alpha1.BackupPolicy, now time.Time) BackupPolicy {
	p := BackupPolicy{
		Namespace: from.Namespace, Name: from.Name, Target: from.Spec.Target,
		Ready: kit.IsTrue(from, v1alpha1.ConditionReady), Message: kit.Condition(from, v1alpha1.ConditionReady).Message,
		Trouble: kit.Condition(from, v1alpha1.ConditionDegraded).Message,
	}
	if due := from.Status.Due; due != nil && now.Sub(due.Time) > overdueAfter {
		p.Overdue = true
		p.Trouble = cmp.Or(p.Trouble, fmt.Sprintf("A Backup has been due since %s. `keelson backup list -n %s` shows what it waits for",
			due.UTC().Format(time.RFC3339), from.Namespace))
	}
	if good := from.Status.LastGood; good != nil {
		p.LastGood = &good.TakenAt.Time
	}
	if verified := from.Status.LastVerified; verified != nil {
		p.LastVerified, p.VerifySeconds = &verified.Time.Time, int64(verified.Took.Seconds())
	}
	return p
}

func (o *backupObjects) findings(now time.Time) (found []Finding) {
	for i := range o.targets.Items {
		found = append(found, findings("BackupTarget", &o.targets.Items[i])...)
	}
	for i := range o.policies.Items {
		policy := &o.policies.Items[i]
		own := findings("BackupPolicy", policy)
		if p := policyOf(policy, now); p.Overdue {
			own = append(own, Finding{Severity: Problem, Kind: "BackupPolicy", Reason: "Overdue", Message: p.Trouble})
		}
		for _, f := range own {
			f.Name = policy.Namespace + "/" + policy.Name
			found = append(found, f)
		}
	}
	return found
}
