package mirrors

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// record fills in the status from the ledgers. waiting is what keeps the site from its role, and work what its work has met.
func (r *reconciler) record(report *kit.Report, waiting, work error) {
	status := &r.mirror.Status
	status.Diverged = r.isDiverged()
	status.State, status.Epoch, status.Missing, status.PeerState = r.own.State, r.own.Token(), r.own.Missing, cmp.Or(r.peer, &sites.Ledger{}).State
	status.Sending = r.own.State == v1alpha1.MirrorDemoted && (r.peer == nil || status.Diverged || (!r.peer.Leads() && len(r.peer.Behind(r.own)) > 0))
	uncopied := r.recordCopies(time.Now())
	r.noteSkipped()
	switch r.own.State {
	case v1alpha1.MirrorPromoting, v1alpha1.MirrorDemoting, v1alpha1.MirrorResyncing:
		waiting, work = cmp.Or(work, kit.Waiting(string(r.own.State), "The site is %s", strings.ToLower(string(r.own.State)))), nil
	case v1alpha1.MirrorSecondary:
		if waiting = cmp.Or(waiting, r.awaitCopies(uncopied)); kit.IsStalled(work) {
			// The site could not take over.
			waiting, work = errors.Join(work, waiting), nil
		}
	case v1alpha1.MirrorDemoted:
		if status.Sending && !status.Diverged {
			waiting = cmp.Or(waiting, r.silence, kit.Waiting("Sending", "This site writes no more, and waits for the other to have the last writes. "+
				"The Mirror there says what that needs"))
		}
	}
	if status.Diverged {
		waiting = errors.Join(kit.Stalled("Diverged", "Both sites may have been written, and neither is overwritten. "+
			"On the one whose writes are to go to the trash, stop the pods and run: keelson mirror resync %s -n %s", r.mirror.Name, r.mirror.Namespace), waiting)
	}
	report.Require("take the role", waiting)
	report.Advise("mirror the volumes", work)
	report.Advise("reach the other site", r.silence)
	if r.own.State == v1alpha1.MirrorPrimary && r.peer != nil && r.peer.State == "" {
		report.Advise("find the other site's Mirror", kit.Waiting("NotFollowed", "Nothing is copied until the other site has this Mirror too, with the role Secondary"))
	}
	report.Summarize(map[v1alpha1.MirrorState]string{
		v1alpha1.MirrorPrimary: "This site's pods use the volumes", v1alpha1.MirrorSecondary: "This site has a copy of each volume",
		v1alpha1.MirrorDemoted: "This site writes no more, and the other can be promoted",
	}[r.own.State])
}

func (r *reconciler) awaitCopies(uncopied []string) error {
	switch {
	case len(uncopied) > 0:
		return kit.Waiting("Copying", "There is no whole copy yet of %s", kit.Names(uncopied))
	case len(r.own.Items)+len(r.own.Buckets) == 0 && (r.peer == nil || !r.peer.Leads() || r.peer.State == v1alpha1.MirrorPromoting):
		return kit.Waiting("NoPrimary", "Waiting for the other site to have this Mirror too, with the role Primary")
	}
	return nil
}

func (r *reconciler) noteSkipped() {
	var notices []string
	if len(r.own.Skipped) > 0 {
		notices = append(notices, fmt.Sprintf("These claims are not mirrored: %s. A volume must be in a Pool or Filesystem that both sites have in the Peer's cluster, "+
			"and be no read-only view of a snapshot",
			kit.Names(r.own.Skipped)))
	}
	if len(r.own.SkippedBuckets) > 0 {
		notices = append(notices, "These Buckets are not mirrored, because their ObjectStores lack spec.replication: "+kit.Names(r.own.SkippedBuckets))
	}
	if len(notices) == 0 {
		meta.RemoveStatusCondition(&r.mirror.Status.Conditions, v1alpha1.ConditionNotice)
	} else {
		kit.SetCondition(r.mirror, v1alpha1.ConditionNotice, true, "NotMirrored", strings.Join(notices, ". "))
	}
}

// tally sums up how far the secondary's copies are.
type tally struct {
	// due is the time that a copy must be newer than.
	due               time.Time
	oldest            *metav1.Time
	uncopied, lagging []string
}

// add takes a copy that has been asked for since some time, and returns its last sync. hasAll excuses an old one.
func (t *tally) add(name string, since, synced time.Time, hasAll bool) (lastSync *metav1.Time) {
	if synced.IsZero() {
		t.uncopied, synced = append(t.uncopied, name), since
	} else if lastSync = new(metav1.NewTime(synced)); t.oldest == nil || lastSync.Before(t.oldest) {
		t.oldest = lastSync
	}
	if synced.Before(t.due) && (lastSync == nil || !hasAll) {
		t.lagging = append(t.lagging, name)
	}
	return lastSync
}

// recordCopies names what has no whole copy. It allows a lag of one interval, as long again for the copying, and a minute.
func (r *reconciler) recordCopies(now time.Time) (uncopied []string) {
	status, allowed := &r.mirror.Status, 2*cmp.Or(r.own.Interval, r.mirror.Every())+time.Minute
	// While the link is cut, a primary keeps what it last heard.
	secondary, heard := r.own, map[string]time.Time{}
	if r.own.Leads() && !r.own.Copies {
		if secondary = r.peer; secondary == nil || status.Diverged {
			secondary, heard = nil, lastHeard(status)
		}
	}
	t := tally{due: now.Add(-allowed)}
	status.Volumes, status.Buckets = nil, nil
	for _, item := range r.own.Items {
		if !item.Leaving {
			volume := v1alpha1.MirroredVolume{Claim: item.Claim.Name, Handle: r.handleOf(&item).String(), Size: *resource.NewQuantity(item.Size, resource.BinarySI)}
			synced := cmp.Or(secondary.Find(item.Name).Last().At, heard[volume.Handle])
			// The last state of a site that has been demoted stays the newest until the other has been promoted.
			isLast := item.Last().Final && synced.Equal(item.Last().At) && status.PeerState != v1alpha1.MirrorPrimary
			volume.LastSync = t.add(volume.Claim, item.Since, synced, isLast)
			status.Volumes = append(status.Volumes, volume)
		}
	}
	for _, bucket := range r.own.Buckets {
		synced := cmp.Or(secondary.FindBucket(bucket.Name).Synced(), heard[bucket.Name])
		status.Buckets = append(status.Buckets, v1alpha1.MirroredBucket{Name: bucket.Name, LastSync: t.add("Bucket "+bucket.Name, bucket.Since, synced, false)})
	}
	// The first sync is complete only with every volume. A claim that comes later does not undo it.
	if status.LastSync != nil || len(t.uncopied) == 0 {
		status.LastSync = t.oldest
	}
	if len(t.lagging) == 0 {
		kit.SetCondition(r.mirror, v1alpha1.ConditionDegraded, false, "InSync", "")
	} else {
		kit.SetCondition(r.mirror, v1alpha1.ConditionDegraded, true, "Lagging", fmt.Sprintf("The secondary is more than %s behind with %s", allowed, kit.Names(t.lagging)))
	}
	return t.uncopied
}

// lastHeard holds the times in a status, by the volumes' handles and the Buckets' names.
func lastHeard(status *v1alpha1.MirrorStatus) map[string]time.Time {
	heard := map[string]time.Time{}
	for _, volume := range status.Volumes {
		heard[volume.Handle] = cmp.Or(volume.LastSync, &metav1.Time{}).Time
	}
	for _, bucket := range status.Buckets {
		heard[bucket.Name] = cmp.Or(bucket.LastSync, &metav1.Time{}).Time
	}
	return heard
}
