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
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// record fills in the status from the ledgers. waiting is what keeps the site from its role, and work what its work has met.
func (r *reconciler) record(report *kit.Report, waiting, work error) {
	status := &r.mirror.Status
	status.Diverged = r.isDiverged()
	status.State, status.Epoch, status.Missing, status.PeerState = r.own.State, r.own.Epoch, r.own.Missing, cmp.Or(r.peer, &sites.Ledger{}).State
	uncopied := r.recordVolumes()
	r.recordLag(time.Now())
	r.noteSkipped()
	switch r.own.State {
	case v1alpha1.MirrorPromoting, v1alpha1.MirrorDemoting, v1alpha1.MirrorResyncing:
		waiting, work = cmp.Or(work, kit.Waiting(string(r.own.State), "The site is %s", strings.ToLower(string(r.own.State)))), nil
	case v1alpha1.MirrorSecondary:
		waiting = cmp.Or(waiting, r.awaitCopies(uncopied))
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
	case len(r.own.Items) == 0 && (r.peer == nil || !r.peer.Leads()):
		return kit.Waiting("NoPrimary", "Waiting for the other site to have this Mirror too, with the role Primary")
	}
	return nil
}

func (r *reconciler) noteSkipped() {
	if len(r.own.Skipped) == 0 {
		meta.RemoveStatusCondition(&r.mirror.Status.Conditions, v1alpha1.ConditionNotice)
		return
	}
	kit.SetCondition(r.mirror, v1alpha1.ConditionNotice, true, "NotMirrored", fmt.Sprintf("These claims are not mirrored: %s. Only volumes in the "+
		"Peer's cluster can be, and no read-only view of a snapshot", kit.Names(r.own.Skipped)))
}

// recordVolumes names the claims that have no whole copy. While the link is cut, a primary keeps what it last heard.
func (r *reconciler) recordVolumes() (uncopied []string) {
	status, heard := &r.mirror.Status, map[string]*metav1.Time{}
	for _, volume := range status.Volumes {
		heard[volume.Handle] = volume.LastSync
	}
	var oldest *metav1.Time
	status.Volumes = nil
	for i := range r.own.Items {
		item := &r.own.Items[i]
		if item.Leaving {
			continue
		}
		volume := v1alpha1.MirroredVolume{Claim: item.Claim.Name, Handle: r.handleOf(item).String(), Size: *resource.NewQuantity(item.Size, resource.BinarySI)}
		switch {
		case !r.own.Leads() || r.own.Copies:
			volume.LastSync = timeOf(item)
		case r.peer == nil || status.Diverged:
			volume.LastSync = heard[volume.Handle]
		default:
			volume.LastSync = timeOf(r.peer.Find(item.Name))
		}
		if status.Volumes = append(status.Volumes, volume); volume.LastSync == nil {
			uncopied = append(uncopied, volume.Claim)
		} else if oldest == nil || volume.LastSync.Before(oldest) {
			oldest = volume.LastSync
		}
	}
	// The first sync is complete only with every volume. A claim that comes later does not undo it.
	if status.LastSync != nil || len(uncopied) == 0 {
		status.LastSync = oldest
	}
	return uncopied
}

func timeOf(item *sites.Item) *metav1.Time {
	if at := item.Last().At; !at.IsZero() {
		return new(metav1.NewTime(at))
	}
	return nil
}

// recordLag allows for one interval, as long again for the copying, and a minute.
func (r *reconciler) recordLag(now time.Time) {
	allowed := 2*cmp.Or(r.own.Interval, r.mirror.Every()) + time.Minute
	var lagging []string
	for _, volume := range r.mirror.Status.Volumes {
		h, _ := handle.Parse(volume.Handle) // It was written from one.
		item := r.own.Find(h.Name)
		synced := cmp.Or(volume.LastSync, &metav1.Time{Time: item.Since}).Time
		hasAll := item.Last().Final && synced.Equal(item.Last().At)
		if now.Sub(synced) > allowed && !hasAll {
			lagging = append(lagging, volume.Claim)
		}
	}
	if len(lagging) == 0 {
		kit.SetCondition(r.mirror, v1alpha1.ConditionDegraded, false, "InSync", "")
	} else {
		kit.SetCondition(r.mirror, v1alpha1.ConditionDegraded, true, "Lagging", fmt.Sprintf("The secondary is more than %s behind with %s", allowed, kit.Names(lagging)))
	}
}
