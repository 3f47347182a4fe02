package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/schedule"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/kit"
)

// policyReconciler works on one BackupPolicy.
type policyReconciler struct {
	*controller
	policy *v1alpha1.BackupPolicy
}

// backupsIn returns objects that belong to the cache, and must not be changed.
func (c *controller) backupsIn(ctx context.Context, namespace string) (all []*v1alpha1.Backup, _ error) {
	var list v1alpha1.BackupList
	err := c.Client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	return all, err
}

func (c *controller) historyOf(ctx context.Context, namespace, policy, target string) (history, error) {
	all, listErr := c.backupsIn(ctx, namespace)
	origin, originErr := c.Targets.Origin(ctx)
	return historyOf(all, policy, target, origin), cmp.Or(listErr, originErr)
}

// annotate fails if the Backup has changed since the decision was made.
func (c *controller) annotate(ctx context.Context, backup *v1alpha1.Backup, name, value string) error {
	edited := backup.DeepCopy()
	metav1.SetMetaDataAnnotation(&edited.ObjectMeta, name, value)
	return client.IgnoreNotFound(c.Client.Patch(ctx, edited, client.MergeFromWithOptions(backup, client.MergeFromWithOptimisticLock{})))
}

func (r policyReconciler) reconcile(ctx context.Context, report *kit.Report) {
	policy, now := r.policy, time.Now()
	times, err := schedule.Of(&policy.Spec)
	if err != nil {
		report.Require("read the spec", kit.Stalled("InvalidSpec", "%v", err))
		return
	}
	h, err := r.historyOf(ctx, policy.Namespace, policy.Name, policy.Spec.Target)
	if !report.Require("list the Backups", err) {
		return
	}
	contents, err := r.contentsOf(ctx, policy)
	if !report.Require("list what it selects", err) {
		return
	}
	r.describe(h, times, contents)
	if target := policy.Spec.Target; target != "" {
		// A time that is missed meanwhile runs once the target is back.
		if _, err := r.Targets.Usable(ctx, target, policy.Namespace); !report.Require("find the target", err) {
			return
		}
	}
	report.Advise("start a Backup", r.start(ctx, h, times.Missed(cmp.Or(policy.Status.LastScheduled, &policy.CreationTimestamp).Time, now)))
	report.Advise("thin the Backups", r.thin(ctx, h.surplus(times, contents.selected(), now), contents))
	if due := h.toVerify(policy, now); due != nil {
		report.Advise("ask for a verification", r.annotate(ctx, due, v1alpha1.AnnotationVerify, now.UTC().Format(time.RFC3339)))
	}
	report.Summarize(r.summary())
}

func (r policyReconciler) start(ctx context.Context, h history, due time.Time) error {
	if due.IsZero() || len(h.unfinished) > 0 {
		return nil
	}
	origin, err := r.Targets.Origin(ctx)
	if err != nil {
		return err
	}
	// Another cluster that shares the target may have the same policy.
	name := fmt.Sprintf("%s-%s-%.4s", r.policy.Name, due.UTC().Format("20060102-1504"), origin)
	backup := &v1alpha1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: r.policy.Namespace, Name: name}, Spec: v1alpha1.BackupSpec{Policy: r.policy.Name}}
	if err := r.Client.Create(ctx, backup); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	r.policy.Status.LastScheduled = &metav1.Time{Time: due}
	return nil
}

// thin spares a Backup that a claim or a Bucket is waiting for.
func (r policyReconciler) thin(ctx context.Context, surplus []*v1alpha1.Backup, c contents) (err error) {
	var chosen []string
	if len(surplus) > 0 && slices.ContainsFunc(c.requests, targets.Request.NamesPolicy) {
		if chosen, err = r.Targets.ChosenIn(ctx, r.policy.Namespace); err != nil {
			return err
		}
	}
	for _, b := range surplus {
		if !slices.Contains(chosen, b.Status.ID) && !slices.ContainsFunc(c.requests, func(request targets.Request) bool { return request.Names(b) }) {
			err = errors.Join(err, r.annotate(ctx, b, v1alpha1.AnnotationErase, string(b.UID)))
		}
	}
	return err
}

// describe fills in the status from what is in Kubernetes, so it is current even while the target is not ready.
func (r policyReconciler) describe(h history, times schedule.Schedule, c contents) {
	status, since, last := &r.policy.Status, r.policy.CreationTimestamp.Time, &v1alpha1.RestorePoint{}
	status.LastGood, status.Due, status.Unprotected = nil, nil, nil
	if good := h.good(); len(good) > 0 {
		last, since = &good[0].Status.RestorePoint, good[0].Status.TakenAt.Time
		status.LastGood = &v1alpha1.GoodBackup{Name: good[0].Name, TakenAt: *last.TakenAt}
		for _, item := range last.Items {
			if !item.IsBucket() {
				status.LastGood.Claims = append(status.LastGood.Claims, item.Name)
			}
		}
	}
	if due := times.Next(since); !due.IsZero() {
		status.Due = &metav1.Time{Time: due}
	}
	for _, item := range c.selected() {
		if last.Item(item.Name, item.IsBucket()) != nil || c.lacksVolume(item) || len(status.Unprotected) == mostNamed {
			continue
		}
		status.Unprotected = append(status.Unprotected, item.String())
		if slices.ContainsFunc(last.Skipped, func(why string) bool { return strings.HasPrefix(why, item.String()+":") }) {
			status.LastGood.LeftOut++
		}
	}
	status.LastVerified = h.lastVerified(status.LastVerified)
	reason, message := h.trouble()
	kit.SetCondition(r.policy, v1alpha1.ConditionDegraded, reason != "", cmp.Or(reason, "Sound"), message)
}

// trouble returns nothing if all is well.
func (h history) trouble() (reason, message string) {
	if len(h.unfinished) > 0 {
		run := h.unfinished[0]
		ready := kit.Condition(run, v1alpha1.ConditionReady)
		if failuresOf(run) > 0 || kit.IsTrue(run, v1alpha1.ConditionStalled) {
			return ready.Reason, "Backup " + run.Name + ": " + ready.Message
		}
	}
	var damaged []string
	for _, b := range h.complete {
		if !isGood(b) {
			damaged = append(damaged, b.Name)
		}
	}
	if len(h.complete) > 0 && h.complete[0].Status.Incomplete {
		return "Incomplete", "Backup " + h.complete[0].Name + " had to leave out " + kit.Names(h.complete[0].Status.Skipped)
	}
	ended := func(b *v1alpha1.Backup) bool {
		return b.Status.Verification != nil && b.Status.Verification.EndedAt != nil
	}
	if i := slices.IndexFunc(h.complete, ended); i >= 0 && h.complete[i].Status.Verification.Failure != "" {
		return "VerifyFailed", "Backup " + h.complete[i].Name + " could not be verified: " + h.complete[i].Status.Verification.Failure
	}
	if i := slices.IndexFunc(h.erasing, func(b *v1alpha1.Backup) bool { return failuresOf(b) > 1 }); i >= 0 && len(damaged) == 0 {
		return "EraseFailed", "Backup " + h.erasing[i].Name + ": " + kit.Condition(h.erasing[i], v1alpha1.ConditionReady).Message
	} else if len(damaged) == 0 {
		return "", ""
	}
	if newest := h.complete[0]; !isGood(newest) {
		return reasonDamaged, "Backup " + newest.Name + ": " + kit.Condition(newest, v1alpha1.ConditionReady).Message
	}
	return "OlderDamaged", fmt.Sprintf("The newest Backup is good, but these cannot be restored whole: %s. While a target has damaged Backups, "+
		"thinning frees no space there. To give one up, run: keelson backup erase NAME", kit.Names(damaged))
}

func (r policyReconciler) summary() string {
	status := r.policy.Status
	if status.LastGood == nil {
		return "There is no Backup yet"
	}
	parts := []string{"The last good Backup is " + status.LastGood.Name}
	if len(status.Unprotected) > 0 {
		parts = append(parts, "it lacks "+kit.Names(status.Unprotected))
	}
	return strings.Join(parts, "; ")
}
