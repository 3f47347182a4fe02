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
	erasing    []*v1alpha1.Backup
}

// historyOf takes all Backups of a namespace. origin is this cluster's.
func historyOf(all []*v1alpha1.Backup, policy, target, origin string) (h history) {
	// A user can make a second object for the same record.
	counted := map[string]bool{}
	for _, b := range slices.SortedFunc(slices.Values(all), func(a, b *v1alpha1.Backup) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		done := b.Status.CompletedAt != nil
		switch {
		case b.Spec.Policy != policy || b.DeletionTimestamp != nil:
		case b.IsErasing():
			h.erasing = append(h.erasing, b)
		case b.Status.ID != "" && (b.Status.Origin != origin || b.Status.Target != target):
		case !done && b.Spec.Found == nil:
			h.unfinished = append(h.unfinished, b)
		case done && !counted[b.Status.ID]:
			h.complete, counted[b.Status.ID] = append(h.complete, b), true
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

// After a claim or a Bucket has gone, its last copy stays for a while, since it may be about to be made again. A namespace
// whose claims come and go would have such a copy in every Backup, so only the newest few count.
const (
	vanishedStay = 7 * 24 * time.Hour
	mostVanished = 10
)

// surplus returns the Backups that keep lets go. One that is damaged or incomplete never takes the place of a better one, and the
// last good copy of each wanted item stays in any case.
func (h history) surplus(s schedule.Schedule, wanted []v1alpha1.BackupItem, now time.Time) (surplus []*v1alpha1.Backup) {
	stays, good := map[*v1alpha1.Backup]bool{}, h.good()
	whole := slices.DeleteFunc(slices.Clone(good), func(b *v1alpha1.Backup) bool { return b.Status.Incomplete })
	for _, among := range [][]*v1alpha1.Backup{h.complete, good, whole} {
		var times []time.Time
		for _, b := range among {
			times = append(times, b.Status.TakenAt.Time)
		}
		for i, kept := range s.Kept(times) {
			stays[among[i]] = stays[among[i]] || kept
		}
	}
	isWanted, seen, vanished := map[string]bool{}, map[string]bool{}, 0
	for _, item := range wanted {
		isWanted[item.String()] = true
	}
	for i, b := range good {
		isLastCopy := false
		for _, item := range b.Status.Items {
			if name := item.String(); !seen[name] {
				seen[name], isLastCopy, stays[b] = true, true, stays[b] || isWanted[name]
			}
		}
		if isLastCopy && !stays[b] && vanished < mostVanished && (i == 0 || now.Sub(good[i-1].Status.TakenAt.Time) < vanishedStay) {
			stays[b], vanished = true, vanished+1
		}
	}
	for _, b := range h.complete {
		if !stays[b] && !isVerifying(b) && len(b.Spec.SharedWith) == 0 {
			surplus = append(surplus, b)
		}
	}
	return surplus
}

func failuresOf(b *v1alpha1.Backup) int32 {
	return cmp.Or(b.Status.Mover.Failure, &v1alpha1.MoverFailure{}).Count
}

// How long a run tries to take an item before it goes on without it.
const (
	leastTries = 3
	patience   = 30 * time.Minute
)

// keepsFailing reports whether work has failed several times for a cause of its own. A fault of the target would meet any other
// work too.
func keepsFailing(failure *v1alpha1.MoverFailure) bool {
	ofTarget := []kit.Cause{remote.ErrFull, remote.ErrRefused, remote.ErrUnreachable, remote.ErrWrongPassword, remote.ErrLocked}
	return failure != nil && failure.Count >= leastTries && !slices.Contains(ofTarget, kit.Cause(failure.Reason))
}

// isHopeless reports whether a run should go on without the item that is failing, so that the others get their backup.
func isHopeless(failure *v1alpha1.MoverFailure, now time.Time) bool {
	return keepsFailing(failure) && now.Sub(failure.Since.Time) > patience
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
	if tried := newest.Status.Verification; tried != nil && tried.EndedAt != nil && tried.EndedAt.After(last) {
		last = tried.EndedAt.Time
	}
	if every := policy.Spec.VerifyEvery; every != nil && now.Sub(last) >= every.Duration {
		return newest
	}
	return nil
}
