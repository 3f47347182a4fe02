// Package heartbeat gives a StorageCluster's status its age, in the way that a kubelet does for its Node.
//
// A write to the status reaches every agent and wakes controllers, so status.measuredAt moves only when the
// status changes anyway, or after StatusInterval. The exact time is in a Lease, which nothing watches: the
// operator renews it after each reconcile whose result the API server holds. An operator that has died, hangs
// or cannot write therefore needs to do nothing for its readers to learn of it.
package heartbeat

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

const (
	// Lasts is how long a confirmed status counts as current. A cluster is reconciled every ten seconds.
	Lasts = 30 * time.Second
	// StatusInterval is the longest that status.measuredAt stands still while the cluster is measured.
	StatusInterval = 5 * time.Minute
	// renewalGap keeps a cluster that is reconciled many times a second from writing as often.
	renewalGap = 5 * time.Second
)

// LeaseKey names a cluster's Lease.
func LeaseKey(cluster string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: cluster + ".status"}
}

// Keeper renews the Leases.
type Keeper struct {
	// Reader must not be a cache, which would watch every Lease.
	Reader client.Reader
	Writer client.Writer

	mu                 sync.Mutex
	confirmed, written map[string]time.Time
}

// Last returns when this process last confirmed a cluster's status, or the zero time.
func (k *Keeper) Last(cluster string) time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.confirmed[cluster]
}

// Confirm records that the stored status of a cluster was right at a time.
func (k *Keeper) Confirm(ctx context.Context, cluster *v1alpha1.StorageCluster, at time.Time) error {
	if !k.note(cluster.Name, at) {
		return nil
	}
	key, lease := LeaseKey(cluster.Name), &coordinationv1.Lease{}
	spec := coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: at}, LeaseDurationSeconds: new(int32(Lasts / time.Second))}
	err := k.Reader.Get(ctx, key, lease)
	if apierrors.IsNotFound(err) {
		err = k.Writer.Create(ctx, &coordinationv1.Lease{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels:          map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelCluster: cluster.Name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "StorageCluster", Name: cluster.Name, UID: cluster.UID}},
		}})
	} else if err == nil {
		lease.Spec = spec
		err = k.Writer.Update(ctx, lease)
	}
	if err != nil {
		return fmt.Errorf("renewing the Lease %s: %w", key, err)
	}
	return nil
}

// note reports whether the Lease is due.
func (k *Keeper) note(cluster string, at time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.confirmed == nil {
		k.confirmed, k.written = map[string]time.Time{}, map[string]time.Time{}
	}
	k.confirmed[cluster] = at
	due := at.Sub(k.written[cluster]) >= renewalGap
	if due {
		k.written[cluster] = at
	}
	return due
}

// Read returns when a cluster's Lease was last renewed. It is the zero time if there is none, or if the user may not read it.
func Read(ctx context.Context, api client.Reader, cluster string) (time.Time, error) {
	var lease coordinationv1.Lease
	switch err := api.Get(ctx, LeaseKey(cluster), &lease); {
	case err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return time.Time{}, err
	case lease.Spec.RenewTime == nil:
		return time.Time{}, nil
	}
	return lease.Spec.RenewTime.Time, nil
}

// Age says how far a cluster's status can be trusted.
type Age struct {
	// MeasuredAt is when health and figures were last known to be right, or the zero time.
	MeasuredAt time.Time
	// Attended is true if the operator has just confirmed the status, even one that says that it cannot measure.
	Attended bool
	// Current is true if it is attended, and the operator could measure.
	Current bool
}

// Judge gives the age of a cluster's status, which was last confirmed at a time. If that time is not known,
// it goes by status.measuredAt, and so takes up to StatusInterval longer to notice that the operator has gone.
func Judge(cluster *v1alpha1.StorageCluster, confirmed, now time.Time) Age {
	var age Age
	if at := cluster.Status.MeasuredAt; at != nil {
		age.MeasuredAt = at.Time
	}
	limit := Lasts
	if confirmed.IsZero() {
		confirmed, limit = age.MeasuredAt, StatusInterval+Lasts
	} else if age.MeasuredAt.After(confirmed) {
		// The status is written first.
		confirmed = age.MeasuredAt
	}
	// A time far in the future comes from a wrong clock, and would otherwise stay current for as long.
	since := now.Sub(confirmed)
	age.Attended = -Lasts <= since && since <= limit
	if meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionMeasured) {
		age.MeasuredAt, age.Current = confirmed, age.Attended
	}
	return age
}
