package rbd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/kit"
)

const (
	reasonSnapshots = "TooManySnapshots"
	tooMany         = "The volume %s has %d RBD snapshots, and the kernel's client works with at most %d. %s"
	// flattenUpTo is the percentage of a pool that relief may fill by flattening.
	flattenUpTo = 75
	// clonesSeenFor is how long a snapshot is taken to keep its clones. It is looked at again before it is flattened.
	clonesSeenFor = 10 * time.Minute
)

// limits are numbers of RBD snapshots on one volume.
type limits struct {
	// The oldest kept stay on their volume, and later ones are moved. One archive takes perArchive.
	kept, perArchive int
	// A snapshot that has clones cannot be moved. So from the position mostCloned on, it is moved before it gets one.
	mostCloned int
	// If more than mostUnmoved cannot be moved, some are flattened. Only a volume from before these limits gets there.
	mostUnmoved int
	// At most, a new snapshot waits.
	most int
}

// kernelLimits keep a volume within images.KernelSnapshots.
var kernelLimits = limits{kept: 250, perArchive: 250, mostCloned: 400, mostUnmoved: 490, most: 500}

// movesAtOnce is how many snapshots are moved before other volumes get a turn.
const movesAtOnce = 25

// snapshotUse says what can be done about one of a volume's RBD snapshots.
type snapshotUse int

const (
	// movable is a snapshot of Keelson's without clones.
	movable snapshotUse = iota
	// cloned is one with clones, which only flattening takes off the volume.
	cloned
	// leaving will go without any further step.
	leaving
	// fixed is somebody else's, or is needed by an archive.
	fixed
)

// steps holds positions in a volume's list of snapshots.
type steps struct {
	move, flatten []int
	// stuck is true if nothing can make room for another snapshot.
	stuck bool
}

// decide chooses the next steps for a volume with count snapshots, the oldest first. Finding out a use is
// costly, so it asks only for those that it needs. throughClone is true for a snapshot that exists only to be cloned.
func (l limits) decide(count int, throughClone func(int) bool, use func(int) (snapshotUse, error)) (next steps, _ error) {
	left, kept := count, min(count, l.kept)
	var withClones []int
	for step := range count {
		// The kept ones come last, and only if all else is not enough.
		i := (kept + step) % count
		needed := left > l.mostUnmoved
		if len(next.move) == movesAtOnce || (i < kept && !needed) {
			break
		} else if i < l.mostCloned && throughClone(i) && !needed {
			continue
		}
		switch u, err := use(i); {
		case err != nil:
			return next, err
		case u == movable:
			next.move, left = append(next.move, i), left-1
		case u == leaving:
			left--
		case u == cloned:
			withClones = append(withClones, i)
		}
	}
	if len(next.move) == 0 && left > l.mostUnmoved {
		next.flatten = withClones[:min(len(withClones), left-l.mostUnmoved, movesAtOnce)]
		next.stuck = len(withClones) == 0 && left >= l.most
	}
	return next, nil
}

// relief is one batch of steps for one volume. Only that volume's job has one.
type relief struct {
	*Volumes
	pool     images.Pool
	volumeID string
	record   archive
	// volume is open to read, and has the snapshots that there were when the job began.
	volume *librbd.Image
}

// run returns what the user should know of the volume.
func (r *relief) run(ctx context.Context) error {
	if _, err := r.pool.IO.Stat(rbdclass.HeaderObject(r.volumeID)); !client.IsMissing(err) {
		return r.pool.ReadByID(r.volumeID, func(volume *librbd.Image) error {
			r.volume = volume
			return r.relieve(ctx)
		})
	}
	// The volume has been erased.
	if err := r.retire(); err != nil || !r.record.OverLimit {
		return err
	}
	r.record.OverLimit = false
	return r.save()
}

func (r *relief) relieve(ctx context.Context) error {
	snapshots, err := images.Snapshots(r.volume)
	if err != nil {
		return err
	}
	name, err := r.volumeName(snapshots)
	if err != nil || name == "" {
		return err
	}
	var progress error
	if len(snapshots) > images.KernelSnapshots {
		progress = kit.Waiting(reasonSnapshots, tooMany, name, len(snapshots), images.KernelSnapshots, "They are being moved")
		if _, told := r.memory.unsettled.Get(r.volumeID); !told {
			r.memory.unsettled.Set(r.volumeID, progress)
		}
	}
	if err := r.followLimit(ctx, progress != nil); err != nil {
		return err
	}
	if err := r.resume(ctx); err != nil {
		return fmt.Errorf("moving a snapshot of %s: %w", name, err)
	}
	sources, next, err := r.chooseSteps(snapshots)
	if err != nil {
		return fmt.Errorf("looking at the snapshots of %s: %w", name, err)
	}
	for _, i := range next.move {
		if err := r.move(ctx, sources[i]); err != nil {
			return fmt.Errorf("moving a snapshot of %s: %w", name, err)
		}
	}
	for _, i := range next.flatten {
		if err := r.flattenIfRoom(ctx, name, snapshots[i]); err != nil {
			return err
		}
	}
	switch {
	case next.stuck:
		return kit.Stalled(reasonSnapshots, tooMany, name, len(snapshots), images.KernelSnapshots,
			"Keelson did not make them: remove some with rbd snap rm")
	case len(next.move)+len(next.flatten) > 0:
		r.relieveSoon(r.volumeID)
		return progress
	}
	return cmp.Or(r.retireIfUnused(), progress)
}

// volumeName returns an empty string for an image that Keelson has neither made nor taken a snapshot of.
func (r *relief) volumeName(snapshots []images.Snapshot) (string, error) {
	if origin, err := images.StoredOrigin(r.volume); client.Errno(err) != 0 {
		return "", err
	} else if origin != nil {
		// A clone that an administrator has made has its parent's origin.
		entry, trashErr := rbdclass.GetTrashed(r.pool.IO, r.volumeID)
		id, idErr := r.pool.ID(origin.Name)
		if err := cmp.Or(client.IgnoreMissing(trashErr), idErr); err != nil || entry.Name == origin.Name || id == r.volumeID {
			return origin.Name, err
		}
	}
	if r.record.Name != "" || slices.ContainsFunc(snapshots, func(s images.Snapshot) bool { return images.IsGenerated(s.Name) }) {
		return "with the image ID " + r.volumeID, nil
	}
	return "", nil
}

// chooseSteps observes the snapshots that the decision asks about. It also returns, by position, those to be moved.
func (r *relief) chooseSteps(snapshots []images.Snapshot) (map[int]source, steps, error) {
	r.memory.cloned.RemoveIf(func(_ string, at time.Time) bool { return time.Since(at) > clonesSeenFor })
	sources := map[int]source{}
	throughClone := func(i int) bool { return strings.HasSuffix(snapshots[i].Name, images.SourceSuffix) }
	next, err := r.limits.decide(len(snapshots), throughClone, func(i int) (use snapshotUse, err error) {
		snapshot := snapshots[i]
		switch _, hadClones := r.memory.cloned.Get(snapshot.Name); {
		case !images.IsSnapshot(snapshot.Name) || snapshot.ID == r.record.Last.SnapID:
			return fixed, nil
		case hadClones:
			return cloned, nil
		case snapshot.IsDeleted():
			sources[i], use, err = r.inspect(snapshot)
		default:
			use = fixed
		}
		if use == cloned {
			r.memory.cloned.Set(snapshot.Name, time.Now())
		} else if use == fixed && i >= len(snapshots)-cap(r.jobs.copying) && images.IsGenerated(snapshot.Name) {
			// It is still being made, and will be moved.
			use = leaving
		}
		return use, err
	})
	return sources, next, err
}

// inspect looks at the image that was cloned from one of the volume's RBD snapshots, and has the same name.
func (r *relief) inspect(snapshot images.Snapshot) (found source, use snapshotUse, err error) {
	children, err := rbdclass.Clones(r.pool.IO, r.pool.Namespace, r.volumeID, snapshot.ID)
	if len(children) == 0 {
		return found, leaving, client.IgnoreMissing(err)
	} else if len(children) > 1 || children[0].Elsewhere {
		return found, fixed, nil
	}
	use = fixed
	err = r.pool.ReadByID(children[0].ID, func(image *librbd.Image) error {
		origin, err := images.OriginOf(image, snapshot.Name)
		if origin == nil {
			return err
		}
		taken, takenErr := origin.TimeTaken(image)
		clone, cloneErr := r.pool.AnyClone(image)
		liveID, idErr := r.pool.ID(snapshot.Name)
		found = source{children[0].ID, snapshot.ID, images.Origin{Name: snapshot.Name, Source: origin.Source, Taken: taken}}
		switch {
		case clone != nil:
			use = cloned
		case liveID == found.ImageID:
			use = movable
		default:
			use = leaving
		}
		return cmp.Or(takenErr, cloneErr, idErr)
	})
	if client.IsMissing(err) {
		return found, leaving, nil
	}
	return found, use, err
}

func (r *relief) retireIfUnused() error {
	if r.record.Name == "" {
		return nil
	}
	var snapshots []librbd.SnapInfo
	id, err := r.pool.ID(r.record.Name)
	if id != "" {
		err = r.pool.ReadByID(id, func(image *librbd.Image) (err error) {
			snapshots, err = image.GetSnapshotNames()
			return err
		})
	}
	if err != nil || len(snapshots) > 0 {
		return err
	}
	return r.retire()
}

func (r *relief) flattenIfRoom(ctx context.Context, volume string, snapshot images.Snapshot) error {
	r.memory.cloned.Remove(snapshot.Name)
	found, use, err := r.inspect(snapshot)
	if use != cloned || err != nil {
		return err
	}
	if err := r.volume.SetSnapByID(snapshot.ID); err != nil {
		return client.IgnoreMissing(err)
	}
	needs, sizeErr := images.Allocated(r.volume, librbd.IncludeParent)
	state, spaceErr := r.rados.Observe(ctx, r.ceph.Reader, r.spec)
	if err := cmp.Or(sizeErr, spaceErr); err != nil {
		return err
	}
	if state.Space.Used+needs > state.Space.Total/100*flattenUpTo {
		return kit.Stalled(reasonSnapshots, "The volume %s has more clones than the kernel's client can work with, and flattening "+
			"another would fill over %d%% of the pool. Delete and purge clones, or add space", volume, flattenUpTo)
	}
	return r.flatten(r.pool, found.ImageID, found.Origin.Name)
}

// followLimit records whether the volume is over the kernel's limit, and wakes its clients once it is back within.
func (r *relief) followLimit(ctx context.Context, over bool) error {
	if over == r.record.OverLimit {
		return nil
	}
	if !over {
		if err := resendRequests(ctx, r.ceph, r.pool.Name, rbdclass.HeaderObject(r.volumeID)); err != nil {
			return err
		}
	}
	r.record.OverLimit = over
	return r.save()
}

// resendRequests makes every client repeat its open requests for an object. A kernel that has dropped a list of
// snapshots waits for another answer until then, and cannot take a new snapshot into account or be unmapped.
//
// Clients repeat requests when a placement group gets another primary OSD. So the group is handed to its second OSD,
// which gives it back by itself. A group on one OSD has no second; restarting that OSD has the same effect.
func resendRequests(ctx context.Context, ceph *client.Client, pool, object string) error {
	type place struct {
		Group  string `json:"pgid"`
		Acting []int  `json:"acting"`
	}
	at, err := client.NewRead[place]("osd map", client.Arg("pool", pool), client.Arg("object", object)).Get(ctx, ceph.Reader)
	if err != nil || len(at.Acting) < 2 {
		return err
	}
	rotated := slices.Concat(at.Acting[1:], at.Acting[:1])
	return ceph.Do(ctx, client.NewWrite("osd pg-temp", client.Arg("pgid", at.Group), client.Arg("id", rotated)))
}
