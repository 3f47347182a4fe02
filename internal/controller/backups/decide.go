package backups

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/backup/schedule"
	"keelson.dev/keelson/kit"
)

// history holds a policy's Backups. Nothing in this file looks at anything else.
type history struct {
	// complete are those that this cluster has taken for the policy's present target and still has, the newest first.
	complete []*v1alpha1.Backup
	// unfinished are in the order in which they get their turn.
	unfinished []*v1alpha1.Backup
	// abandoning is true while what a failed run has left is being erased.
	abandoning bool
}

// historyOf takes all Backups of a namespace. origin is this cluster's.
func historyOf(all []*v1alpha1.Backup, policy, target, origin string) (h history) {
	for _, b := range all {
		done := b.Status.CompletedAt != nil
		switch {
		case b.Spec.Policy != policy || b.DeletionTimestamp != nil:
		case b.IsErasing():
			h.abandoning = h.abandoning || !done
		case !done && b.Spec.Found == nil:
			h.unfinished = append(h.unfinished, b)
		case done && b.Status.Origin == origin && b.Status.Target == target:
			h.complete = append(h.complete, b)
		}
	}
	slices.SortFunc(h.complete, func(a, b *v1alpha1.Backup) int {
		return catalog.NewestFirst(&a.Status.RestorePoint, &b.Status.RestorePoint)
	})
	slices.SortFunc(h.unfinished, func(a, b *v1alpha1.Backup) int {
		return cmp.Or(cmp.Compare(min(len(b.Status.Items), 1), min(len(a.Status.Items), 1)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return h
}

// isGood reports whether a complete Backup can be restored whole, as far as is known.
func isGood(b *v1alpha1.Backup) bool {
	lost := []string{reasonNotInTarget, reasonSnapshotGone}
	return len(b.Status.Damaged()) == 0 && !slices.Contains(lost, kit.Condition(b, v1alpha1.ConditionReady).Reason)
}

func (h history) good() []*v1alpha1.Backup {
	return slices.DeleteFunc(slices.Clone(h.complete), func(b *v1alpha1.Backup) bool { return !isGood(b) })
}

// surplus returns the Backups that keep lets go. A damaged one never takes the place of a good one. The newest good copy of
// each wanted item stays in any case, so that runs which had to leave it out do not cost its last backup.
func (h history) surplus(s schedule.Schedule, wanted []v1alpha1.BackupItem) (surplus []*v1alpha1.Backup) {
	stays, good := map[*v1alpha1.Backup]bool{}, h.good()
	for _, among := range [][]*v1alpha1.Backup{h.complete, good} {
		var times []time.Time
		for _, b := range among {
			times = append(times, b.Status.TakenAt.Time)
		}
		for i, kept := range s.Kept(times) {
			stays[among[i]] = stays[among[i]] || kept
		}
	}
	for _, item := range wanted {
		if i := slices.IndexFunc(good, func(b *v1alpha1.Backup) bool { return b.Status.Item(item.Name, item.IsBucket()) != nil }); i >= 0 {
			stays[good[i]] = true
		}
	}
	for _, b := range h.complete {
		if !stays[b] && !isVerifying(b) {
			surplus = append(surplus, b)
		}
	}
	return surplus
}

func failuresOf(b *v1alpha1.Backup) int32 {
	return cmp.Or(b.Status.Mover.Failure, &v1alpha1.MoverFailure{}).Count
}

// hopeless returns the running Backup if it keeps failing while another is due. A fresh run may do better, unless the fault is
// the target's; what has been uploaded so far is then worth keeping.
func (h history) hopeless(anotherIsDue bool) *v1alpha1.Backup {
	const tries = 3
	if len(h.unfinished) == 0 || h.abandoning || (!anotherIsDue && len(h.unfinished) == 1) || failuresOf(h.unfinished[0]) < tries {
		return nil
	}
	ofTarget := []kit.Cause{remote.ErrFull, remote.ErrRefused, remote.ErrUnreachable, remote.ErrWrongPassword}
	if slices.Contains(ofTarget, kit.Cause(h.unfinished[0].Status.Mover.Failure.Reason)) {
		return nil
	}
	return h.unfinished[0]
}

func isVerifying(b *v1alpha1.Backup) bool {
	request, last := b.Annotations[v1alpha1.AnnotationVerify], b.Status.Verification
	return b.Status.Target != "" && request != "" && (last == nil || last.Request != request || last.EndedAt == nil)
}

// lastVerified returns the latest verification that has passed, which may be an earlier one whose Backup has gone.
func (h history) lastVerified(last *v1alpha1.Verified) *v1alpha1.Verified {
	for _, b := range h.good() {
		if v := b.Status.Verification; v != nil && v.Passed && (last == nil || v.EndedAt.After(last.Time.Time)) {
			last = &v1alpha1.Verified{Backup: b.Name, Time: *v.EndedAt, Took: metav1.Duration{Duration: v.EndedAt.Sub(v.StartedAt.Time)}}
		}
	}
	return last
}

// toVerify returns the Backup that is due for it. The one after a damaged Backup is due at once, to show what it has healed.
func (h history) toVerify(policy *v1alpha1.BackupPolicy, now time.Time) *v1alpha1.Backup {
	if len(h.complete) == 0 || slices.ContainsFunc(h.complete, isVerifying) || !isGood(h.complete[0]) {
		return nil
	}
	newest := h.complete[0]
	if len(h.complete) > 1 && len(h.complete[1].Status.Damaged()) > 0 && newest.Status.Verification == nil {
		return newest
	}
	var last time.Time
	if passed := policy.Status.LastVerified; passed != nil {
		last = passed.Time.Time
	}
	if every := policy.Spec.VerifyEvery; every != nil && now.Sub(last) >= every.Duration {
		return newest
	}
	return nil
}
