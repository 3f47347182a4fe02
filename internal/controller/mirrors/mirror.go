package mirrors

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// reconciler works on one Mirror.
type reconciler struct {
	*controller
	mirror *v1alpha1.Mirror

	// These are set by open.
	cluster *systems.Handle
	notes   driver.Notes
	own     *sites.Ledger
	// stored is the text of own as the storage system has it.
	stored []byte

	// These are set by ask. remote is nil if the Peer is not usable, and peer whenever silence says why.
	remote  driver.Remote
	peer    *sites.Ledger
	silence error
}

func (r *reconciler) note() string {
	return sites.NotePrefix + r.mirror.Namespace + "/" + r.mirror.Name
}

// open needs the Peer only the first time, so that a site whose Peer has been deleted can still be promoted.
func (r *reconciler) open(ctx context.Context) error {
	status, peer := &r.mirror.Status, &v1alpha1.Peer{}
	if status.Cluster == "" {
		if err := r.Client.Get(ctx, client.ObjectKey{Name: r.mirror.Spec.Peer}, peer); apierrors.IsNotFound(err) {
			return r.noPeer()
		} else if err != nil {
			return err
		}
		status.Cluster = peer.Spec.Cluster
	}
	h, system, err := systems.Offering[driver.Peering](ctx, r.Systems, status.Cluster, "Mirror")
	if err != nil {
		return err
	}
	r.cluster, r.notes = h, system.Notes(h.Cluster)
	if r.own, err = r.read(ctx, r.notes); err == nil {
		r.stored = r.own.Encode()
	}
	return err
}

func (r *reconciler) noPeer() error {
	return kit.Waiting("PeerMissing", "There is no Peer %q. An administrator makes one with `keelson peer invite`", r.mirror.Spec.Peer)
}

func (r *reconciler) read(ctx context.Context, from driver.NoteReader) (*sites.Ledger, error) {
	notes, err := from.ReadNotes(ctx, r.note())
	if err != nil {
		return nil, err
	}
	return sites.Decode(notes[r.note()], r.mirror.Namespace)
}

// ask reads the other site's ledger.
func (r *reconciler) ask(ctx context.Context) {
	peer := &v1alpha1.Peer{}
	stored, known := r.links.Load(r.mirror.Spec.Peer)
	switch err := r.Client.Get(ctx, client.ObjectKey{Name: r.mirror.Spec.Peer}, peer); {
	case err != nil:
		r.silence = cmp.Or(client.IgnoreNotFound(err), r.noPeer())
	case peer.Spec.Cluster != r.mirror.Status.Cluster:
		r.silence = kit.Stalled("OtherCluster", "The Peer %s is no longer that of the cluster %s", peer.Name, r.mirror.Status.Cluster)
	case !known:
		r.silence = kit.Waiting("Connecting", "Connecting to the Peer %s", peer.Name)
	default:
		if r.remote, r.silence = stored.(link).Remote, stored.(link).down; r.silence == nil {
			r.peer, r.silence = r.read(ctx, r.remote)
		}
	}
}

// save stores the ledger if it has changed.
func (r *reconciler) save(ctx context.Context) error {
	text := r.own.Encode()
	if bytes.Equal(text, r.stored) {
		return nil
	}
	err := r.notes.WriteNote(ctx, r.note(), text)
	if err == nil {
		r.stored = text
	}
	return err
}

func (r *reconciler) isDiverged() bool {
	if r.peer == nil {
		return r.mirror.Status.Diverged && r.own.State != v1alpha1.MirrorResyncing
	}
	return sites.Diverged(r.own, r.peer)
}

func (r *reconciler) reconcile(ctx context.Context, report *kit.Report) {
	if !report.Require("read the record", r.open(ctx)) {
		return
	}
	r.ask(ctx)
	busy, bucketsErr := r.awaitIdle(ctx), r.followBuckets(ctx)
	approves := func(annotation string) bool {
		return r.own.Epoch != "" && r.mirror.Annotations[annotation] == r.own.Token()
	}
	waiting := r.own.Next(sites.Situation{Peer: r.peer, Idle: busy == nil, Unfit: r.checkClaims(ctx), NewEpoch: rand.String(12), Request: sites.Request{
		Role: r.mirror.Spec.Role, Force: approves(v1alpha1.AnnotationForcePromotion), Resync: approves(v1alpha1.AnnotationResync),
	}})
	if !report.Require("store the record", r.save(ctx)) {
		return
	}
	// A store that is down must not hold up the volumes.
	bucketsErr = errors.Join(r.keepApart(ctx), bucketsErr)
	err := r.work(ctx, busy)
	// The status must not get ahead of the ledger: it lets pods have the volumes.
	if report.Require("store the record", r.save(ctx)) {
		r.record(report, waiting, err)
		report.Advise("follow the Buckets", bucketsErr)
	}
}

// work does what the site's state asks for. busy is the result of awaitIdle.
func (r *reconciler) work(ctx context.Context, busy error) error {
	switch r.own.State {
	case v1alpha1.MirrorPrimary:
		return errors.Join(r.selectClaims(ctx), r.send(ctx))
	case v1alpha1.MirrorDemoting:
		return r.demote(ctx, busy)
	case v1alpha1.MirrorPromoting:
		return r.promote(ctx)
	case v1alpha1.MirrorResyncing:
		return r.resync(ctx)
	case v1alpha1.MirrorDemoted:
		return nil
	}
	return r.receive(ctx)
}

// volume is an item with the Pool or Filesystem that holds it.
type volume struct {
	*sites.Item
	parent *systems.Parent
	// Exactly one of these is set.
	block driver.BlockMirrors
	files fileVolumes
}

type fileVolumes interface {
	driver.Volumes
	driver.Mirrorable
	driver.Snapshots
	driver.SnapshotLocator
}

func (r *reconciler) volumeOf(ctx context.Context, item *sites.Item) (volume, error) {
	parent, err := r.Systems.Parent(ctx, item.Kind, item.Parent)
	if err != nil {
		return volume{}, err
	}
	v := volume{Item: item, parent: parent}
	if v.block, _ = parent.Volumes.(driver.BlockMirrors); parent.Block == nil {
		v.files, _ = parent.Volumes.(fileVolumes)
	}
	if parent.Handle.Cluster.Name != r.cluster.Cluster.Name || (v.block == nil && v.files == nil) {
		return v, kit.Stalled("OtherCluster", "The %s %s is not in the cluster %s, which has the Peer", parent.Kind, item.Parent, r.cluster.Cluster.Name)
	}
	return v, nil
}

// each works on every item, and goes on after one that fails. Block volumes are worked on side by side, so their work must
// not store the ledger. An item for which work returns errForget leaves the ledger.
func (r *reconciler) each(ctx context.Context, work func(volume) error) error {
	errs := make([]error, len(r.own.Items))
	one := func(i int) error {
		v, err := r.volumeOf(ctx, &r.own.Items[i])
		if err == nil {
			err = work(v)
		} else if r.own.Items[i].Leaving && (errors.Is(err, systems.ErrNoParent) || len(r.own.Items[i].Cuts) == 0) {
			err = errForget
		}
		errs[i] = err
		return nil
	}
	for kind, atOnce := range map[v1alpha1.VolumeKind]int{v1alpha1.BlockVolume: 8, v1alpha1.FileVolume: 1} {
		var group errgroup.Group
		group.SetLimit(atOnce)
		for i := range r.own.Items {
			if r.own.Items[i].Kind == kind {
				group.Go(func() error { return one(i) })
			}
		}
		// The errors are in errs.
		_ = group.Wait()
	}
	var kept []sites.Item
	var failed []error
	for i, item := range r.own.Items {
		if errors.Is(errs[i], errForget) {
			continue
		}
		if kept = append(kept, item); errs[i] != nil {
			failed = append(failed, fmt.Errorf("claim %s: %w", item.Claim.Name, errs[i]))
		}
	}
	r.own.Items = kept
	// Hundreds of volumes often fail for one cause.
	slices.SortStableFunc(failed, func(a, b error) int { return cmp.Compare(rank(a), rank(b)) })
	return errors.Join(failed[:min(len(failed), 3)]...)
}

var errForget = errors.New("the volume is no longer mirrored")

func rank(err error) int {
	if kit.IsWaiting(err) {
		return 1
	}
	return 0
}

// pair prepares each Pool that has a mirrored volume, and notes what its storage system calls each parent.
func (r *reconciler) pair(ctx context.Context) error {
	done := map[string]string{}
	var errs []error
	for i := range r.own.Items {
		item := &r.own.Items[i]
		key := string(item.Kind) + item.Parent
		if _, ok := done[key]; !ok && !item.Leaving {
			var err error
			done[key], err = r.pairParent(ctx, item)
			errs = append(errs, err)
		}
		item.StoredAs = cmp.Or(done[key], item.StoredAs)
	}
	return errors.Join(errs...)
}

func (r *reconciler) pairParent(ctx context.Context, item *sites.Item) (storedAs string, _ error) {
	v, err := r.volumeOf(ctx, item)
	if err != nil {
		// The work on the item says so.
		return "", nil
	} else if v.files != nil {
		return v.files.StoredAs(ctx)
	}
	storedAs, err = v.block.StoredAs(ctx)
	if err != nil || r.remote == nil {
		return storedAs, err
	}
	return storedAs, v.block.Pair(ctx, r.remote, cmp.Or(r.peer.Find(item.Name), &sites.Item{}).StoredAs)
}

// checkDeletion keeps a Mirror whose deletion would leave the only whole volumes unusable.
func (r *reconciler) checkDeletion(ctx context.Context) error {
	if r.mirror.Status.Cluster == "" {
		return nil
	}
	if err := r.open(ctx); err != nil {
		return systems.IgnoreAbsent(err)
	}
	if r.ask(ctx); r.peer != nil && r.isDiverged() && len(r.own.Buckets)+len(r.own.Apart) > 0 {
		return kit.Stalled("DeletionBlocked", "The Mirror stays until a resync, without which its Buckets could never be replicated again")
	}
	if state := r.own.State; len(r.own.Items) == 0 || state == v1alpha1.MirrorPrimary || state == v1alpha1.MirrorSecondary {
		return nil
	}
	return kit.Stalled("DeletionBlocked", "The Mirror stays until one of the two sites has been promoted")
}

// end leaves a primary's volumes as they are, and puts a secondary's copies in the trash.
func (r *reconciler) end(ctx context.Context) error {
	if r.own == nil {
		return nil
	} else if r.own.Wants = false; r.own.State == "" && len(r.own.Items) == 0 {
		return r.save(ctx)
	}
	wasPrimary := r.own.State == v1alpha1.MirrorPrimary
	r.own.Ended = true
	for i := range r.own.Items {
		r.own.Items[i].Leaving = true
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	err := r.each(ctx, func(v volume) error {
		if wasPrimary {
			return cmp.Or(r.stopSending(ctx, v), errForget)
		}
		return r.discard(ctx, v)
	})
	if err == nil {
		r.own = &sites.Ledger{Ended: true, Turns: r.own.Turns + 1, Apart: r.own.Apart}
	}
	return errors.Join(err, r.save(ctx))
}
