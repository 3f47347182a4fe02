package standin

import (
	"slices"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/api/v1alpha1"
)

const (
	// neglect is how long a snapshot may wait before it shows that nobody serves it.
	neglect = 3 * time.Second
	// otherMayPause takes its place once another controller has been seen, which may be busy or restarting.
	otherMayPause = time.Minute
	// idleAfter is how long the stand-in runs on with nothing to do.
	idleAfter = time.Minute
)

// observation is what the cluster holds at one moment.
type observation struct {
	snapshots       []*snapshotv1.VolumeSnapshot
	contents        []*snapshotv1.VolumeSnapshotContent
	groups          []*groupv1.VolumeGroupSnapshot
	isBeingRestored func(*snapshotv1.VolumeSnapshot) bool
}

// history is what the observations so far have shown.
type history struct {
	now time.Time
	// ownWrite and otherWrite are the API server's times of the newest writes to a snapshot's status.
	ownWrite, otherWrite time.Time
	// otherActive is when another controller last did anything, by this clock.
	otherActive time.Time
	// waiting holds the time since which each object has waited for a controller.
	waiting map[types.UID]time.Time
	// deleting holds the snapshots that only a controller can let go.
	deleting map[types.UID]bool
	// busy is when a controller last had work in hand.
	busy time.Time
}

// after returns the history with one more observation. running says whether the stand-in has been running since the last one.
func (h history) after(s observation, running bool, now time.Time) history {
	next := h
	next.now, next.waiting, next.deleting = now, map[types.UID]time.Time{}, map[types.UID]bool{}
	for _, snapshot := range s.snapshots {
		next.noteWrites(snapshot.ManagedFields)
		if utils.IsSnapshotDeletionCandidate(snapshot) {
			next.deleting[snapshot.UID] = true
		}
		if next.deleting[snapshot.UID] || (snapshot.DeletionTimestamp == nil && !utils.IsSnapshotReady(snapshot)) {
			next.busy = now
		}
	}
	for _, group := range s.groups {
		next.noteWrites(group.ManagedFields)
	}
	switch {
	case next.otherWrite.After(h.otherWrite) && h.now.IsZero():
		next.otherActive = next.otherWrite
	case next.otherWrite.After(h.otherWrite):
		next.otherActive = now
	}
	for uid := range h.deleting {
		// A controller that works through many deletions writes no status.
		if !next.deleting[uid] && !running && next.otherWasLast() {
			next.otherActive = now
		}
	}
	for _, uid := range s.waiting(next.otherWasLast()) {
		next.busy, next.waiting[uid] = now, now
		if since, ok := h.waiting[uid]; ok {
			next.waiting[uid] = since
		}
	}
	return next
}

// noteWrites relies on the API server's record of who has set which fields. Only a snapshot controller writes the status.
func (h *history) noteWrites(entries []metav1.ManagedFieldsEntry) {
	for _, entry := range entries {
		newest := &h.otherWrite
		if entry.Manager == FieldManager {
			newest = &h.ownWrite
		}
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(*newest) {
			*newest = entry.Time.Time
		}
	}
}

func (h history) otherWasLast() bool {
	return !h.otherWrite.IsZero() && !h.ownWrite.After(h.otherWrite)
}

func (h history) otherIsActive() bool { return h.now.Sub(h.otherActive) < otherMayPause }

func (h history) isIdle() bool { return h.now.Sub(h.busy) > idleAfter }

// callsForStandIn reports whether something has waited for longer than any controller would let it.
func (h history) callsForStandIn() bool {
	patience := neglect
	if h.otherWasLast() {
		patience = otherMayPause
	}
	for _, since := range h.waiting {
		if h.now.Sub(since) >= patience {
			return !h.otherIsActive()
		}
	}
	return false
}

// waiting lists the objects that wait for a snapshot controller, as opposed to their driver.
func (s observation) waiting(otherWasLast bool) (uids []types.UID) {
	contents := make(map[types.UID]*snapshotv1.VolumeSnapshotContent, len(s.contents))
	for _, content := range s.contents {
		if contents[content.Spec.VolumeSnapshotRef.UID] = content; lacksFinalizer(content) {
			uids = append(uids, content.UID)
		}
	}
	for _, snapshot := range s.snapshots {
		if s.waits(snapshot, contents[snapshot.UID], otherWasLast) {
			uids = append(uids, snapshot.UID)
		}
	}
	// A cluster's own controller may have groups turned off, which is no reason to run a second one beside it.
	for _, group := range s.groups {
		if !otherWasLast && (group.DeletionTimestamp != nil || !utils.IsGroupSnapshotReady(group)) {
			uids = append(uids, group.UID)
		}
	}
	return uids
}

func lacksFinalizer(content *snapshotv1.VolumeSnapshotContent) bool {
	return content.Spec.VolumeSnapshotRef.UID != "" && utils.NeedToAddContentFinalizer(content)
}

// waits takes nil for a snapshot that has no content.
func (s observation) waits(snapshot *snapshotv1.VolumeSnapshot, content *snapshotv1.VolumeSnapshotContent, otherWasLast bool) bool {
	deleted, ownDriver := snapshot.DeletionTimestamp != nil, content != nil && content.Spec.Driver == v1alpha1.CSIDriver
	switch {
	case !deleted && snapshot.Status == nil:
		return true
	case otherWasLast && !ownDriver:
		// Another controller may be trying again and again, or waiting for a slow driver, and writes nothing meanwhile.
		return false
	case deleted:
		handedToDriver := content != nil && content.DeletionTimestamp != nil && !slices.Contains(snapshot.Finalizers, utils.VolumeSnapshotAsSourceFinalizer)
		return utils.IsSnapshotDeletionCandidate(snapshot) && !handedToDriver && !s.isBeingRestored(snapshot)
	case utils.IsSnapshotReady(snapshot):
		return false
	}
	// What the stand-in has begun, it must finish.
	return !otherWasLast || (content.Status != nil && content.Status.ReadyToUse != nil && *content.Status.ReadyToUse)
}
