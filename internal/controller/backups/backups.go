// Package backups reconciles BackupTargets, BackupPolicies and Backups.
//
// A target lists the records in its catalog as Backups, and saves the clusters' identities (target.go). A policy makes Backups
// on its schedule, and asks by annotations for some to be verified or erased (policy.go, decide.go). A Backup does the work,
// one job at a time, and keeps all of its progress in its status:
//
//	plan the items ── snapshot each group ── save each item ── write the record ── keep a base for the next
//	 (plan.go)         (snapshots.go)         (take.go)                              (snapshots.go)
//
// Restoring is not done here, but by whoever makes the volume or the bucket.
package backups

import (
	"context"
	"errors"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// Volumes is what Backups need of the CSI controller service, which holds the volumes' locks.
type Volumes interface {
	TakeGroup(ctx context.Context, group string, volumes []string) ([]*spec.Snapshot, v1alpha1.Consistency, error)
	ForgetGroup(ctx context.Context, group string) error
	DropGroup(ctx context.Context, group string) error
	View(ctx context.Context, view, source handle.Handle) (mover.Volume, error)
	Scratch(ctx context.Context, h handle.Handle, size int64) (mover.Volume, error)
}

type controller struct {
	*program.Env
	volumes Volumes
}

// indexTarget holds the target of a policy.
const indexTarget = "target"

// Setup adds the three controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env, volumes Volumes) error {
	c := &controller{env, volumes}
	return errors.Join(
		index.Add(ctx, mgr.GetFieldIndexer(), indexTarget, func(p *v1alpha1.BackupPolicy) string { return p.Spec.Target }),
		c.setupTargets(mgr), c.setupPolicies(mgr), c.setupBackups(mgr))
}

func (c *controller) setupTargets(mgr manager.Manager) error {
	return watch.NewController(mgr).For(&v1alpha1.BackupTarget{}).
		Watches(&corev1.Namespace{}, watch.All(mgr, &v1alpha1.BackupTargetList{}), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(&kit.Loop[*v1alpha1.BackupTarget, targetReconciler]{
			// The first reading of a large catalog takes a request for each record.
			Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, Deadline: 5 * time.Minute,
			New:       func() *v1alpha1.BackupTarget { return &v1alpha1.BackupTarget{} },
			Begin:     func(target *v1alpha1.BackupTarget) targetReconciler { return targetReconciler{c, target} },
			Run:       targetReconciler.reconcile,
			Finalizer: v1alpha1.Finalizer,
			Cleanup:   []kit.Step[targetReconciler]{{Name: "stop the mover", Run: targetReconciler.release}},
		})
}

func (c *controller) setupPolicies(mgr manager.Manager) error {
	loop := &kit.Loop[*v1alpha1.BackupPolicy, policyReconciler]{
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog,
		New:   func() *v1alpha1.BackupPolicy { return &v1alpha1.BackupPolicy{} },
		Begin: func(policy *v1alpha1.BackupPolicy) policyReconciler { return policyReconciler{c, policy} },
		Run:   policyReconciler.reconcile,
	}
	policyOf := func(_ context.Context, backup client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: backup.GetNamespace(), Name: backup.(*v1alpha1.Backup).Spec.Policy}}}
	}
	readyChanged := watch.Updates(func(was, now *v1alpha1.BackupTarget) bool {
		return was.Generation != now.Generation || kit.Condition(was, v1alpha1.ConditionReady).Reason != kit.Condition(now, v1alpha1.ConditionReady).Reason
	})
	return watch.NewController(mgr).For(&v1alpha1.BackupPolicy{}, watch.NotOwnWrites).
		Watches(&v1alpha1.Backup{}, handler.EnqueueRequestsFromMapFunc(policyOf), builder.WithPredicates(concernsOthers)).
		Watches(&v1alpha1.BackupTarget{}, watch.Indexed(mgr, &v1alpha1.BackupPolicyList{}, indexTarget, client.Object.GetName), builder.WithPredicates(readyChanged)).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			result, err := loop.Reconcile(ctx, req)
			// Every time in a schedule is a whole minute.
			if untilNext := time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)); result.RequeueAfter > untilNext {
				result.RequeueAfter = untilNext
			}
			return result, err
		}))
}

// concernsOthers leaves out a Backup's progress, which changes every few seconds.
var concernsOthers = watch.Updates(func(was, now *v1alpha1.Backup) bool {
	ended := func(b *v1alpha1.Backup) bool {
		return b.Status.Verification != nil && b.Status.Verification.EndedAt != nil
	}
	return was.IsErasing() != now.IsErasing() || ended(was) != ended(now) || failuresOf(was) != failuresOf(now) ||
		kit.Condition(was, v1alpha1.ConditionReady).Reason != kit.Condition(now, v1alpha1.ConditionReady).Reason
})

func (c *controller) setupBackups(mgr manager.Manager) error {
	// Only a Backup that has not finished, or that keeps a base, has to follow the others.
	siblings := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
		// A cache's List cannot fail.
		all, _ := c.backupsIn(ctx, changed.GetNamespace())
		for _, b := range all {
			if b.Status.CompletedAt == nil || (b.Status.Target != "" && hasSnapshots(b)) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(b)})
			}
		}
		return requests
	})
	inNamespace := func(changed client.Object) client.ListOption { return client.InNamespace(changed.GetNamespace()) }
	return watch.NewController(mgr).For(&v1alpha1.Backup{}).
		Watches(&v1alpha1.Backup{}, siblings, builder.WithPredicates(concernsOthers)).
		Watches(&v1alpha1.BackupPolicy{}, siblings, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&snapshotv1.VolumeSnapshot{}, watch.Listed(mgr, &v1alpha1.BackupList{}, inNamespace), watch.OnlyDeletions).
		Complete(&kit.Loop[*v1alpha1.Backup, backupReconciler]{
			// A group of many claims is snapshotted within one reconcile.
			Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, PerObject: time.Second, Deadline: 10 * time.Minute,
			New:       func() *v1alpha1.Backup { return &v1alpha1.Backup{} },
			Begin:     func(backup *v1alpha1.Backup) backupReconciler { return backupReconciler{c, backup, &backup.Status} },
			Run:       backupReconciler.reconcile,
			Finalizer: v1alpha1.Finalizer,
			Cleanup:   []kit.Step[backupReconciler]{{Name: "remove its mover and snapshots", Run: backupReconciler.abandon}},
		})
}
