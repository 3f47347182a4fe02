// Package retire takes the OSDs that spec.retire lists out of a cluster, without ever giving up a last copy.
//
// An OSD normally loses its CRUSH weight first, and is purged once Ceph says that it holds nothing that is needed. Its
// weight is kept in a record meanwhile, so that the request can be withdrawn. An OSD that is being replaced is
// destroyed instead of purged, which keeps its ID for the next device on its node. Only a dead disk that is being
// replaced goes without its data being moved first, and only if every placement group has a copy elsewhere.
//
// OSDs that are to be rebuilt take turns, a failure domain at a time. They too go without their data being moved if it has
// nowhere to go, but only while all of it has every copy.
package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/stop"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const reasonRetiring = "Retiring"

// Step takes the next step for each OSD that spec.retire lists, and undoes what has been withdrawn. It returns the IDs
// of the devices that are no longer part of the cluster, or nil if it cannot tell.
func Step(ctx context.Context, c cluster.Handle, nodes []driver.Node) (removed []string, err error) {
	m, err := osd.ReadMaps(ctx, c.Ceph.Reader)
	if err != nil {
		return nil, err
	}
	removed, leavers, leaverErr := sortDevices(&c.Spec, nodes, m)
	tidying, err := tidy(&c.Spec, m, leavers)
	if err := cmp.Or(leaverErr, err); err != nil {
		return removed, err
	}
	if err := c.Ceph.Do(ctx, tidying...); err != nil || len(leavers) == 0 {
		return removed, err
	}
	return removed, moveOff(ctx, c.Ceph, leavers, nodes)
}

// moveOff reads the maps again, since tidying may have given an OSD its weight back.
func moveOff(ctx context.Context, ceph *client.Client, leavers []leaver, nodes []driver.Node) error {
	m, mapErr := osd.ReadMaps(ctx, ceph.Reader)
	fill, fillErr := osd.Fill.Cached(ctx, ceph.Reader)
	if err := cmp.Or(mapErr, fillErr); err != nil {
		return err
	}
	for i, l := range leavers {
		var err error
		if leavers[i].downFor, err = downFor(ctx, ceph.Reader, l.OSD); err != nil {
			return err
		}
	}
	room := func(osds []int) error { return checkRoom(osds, m, fill) }
	turn := nextTurn(leavers, rebuildSurvey{
		Maps: m, room: room,
		settled: func() error { return awaitSettled(ctx, ceph.Reader, m, nodes) },
		serving: func(node string) error { return awaitServing(ctx, ceph.Reader, m, node) },
		mayLose: func(osds []int) error { return stop.MayLose(ctx, ceph.Reader, osds) },
	})
	if err := keepLastCopies(ctx, ceph.Reader, turn.going, m.OSDs); err != nil {
		return err
	}
	d := decideDeparture(turn.going, room)
	if len(d.movers) > 0 {
		if err := pool.NarrowManagerPool(ctx, ceph, m.Crush.Without(idsOf(d.movers))); err != nil {
			return err
		}
	}
	errs := []error{d.held, turn.held}
	for _, l := range slices.Concat(d.atOnce, turn.inPlace) {
		errs = append(errs, dismiss(ctx, ceph, l))
	}
	for _, l := range d.movers {
		if weight := m.Crush.Weight(l.ID); weight > 0 {
			record := client.SetRecord(osd.LeavingKey(l.ID), leavingRecord{UUID: l.UUID, Weight: weight})
			errs = append(errs, ceph.Do(ctx, record, osd.Reweight(l.ID, 0)),
				kit.Waiting(reasonRetiring, "Starting to move data off %s", l.Name()))
		} else if err := awaitEmpty(ctx, ceph.Reader, l, fill); err != nil {
			errs = append(errs, err)
		} else {
			errs = append(errs, dismiss(ctx, ceph, l))
		}
	}
	return errors.Join(errs...)
}

// downFor takes the time from the OSD map in which an OSD went down. The present map has a down_stamp for each OSD, but
// Ceph leaves that unset after a crash.
func downFor(ctx context.Context, r *client.Reader, o *model.OSD) (time.Duration, error) {
	const forEver = math.MaxInt64
	switch {
	case o.UpFrom == 0:
		return forEver, nil
	case o.Up != 0 || o.DownAt == 0:
		return 0, nil
	}
	then, err := client.NewRead[struct{ Modified string }]("osd dump", client.Arg("epoch", o.DownAt)).Get(ctx, r)
	if client.IsMissing(err) {
		// The monitors drop a map only when hundreds have followed it, and every placement group has been clean since.
		return forEver, nil
	}
	at, parseErr := model.ParseTime(then.Modified)
	return time.Since(at), cmp.Or(err, parseErr)
}

// keepLastCopies returns an error while a leaver that is down may hold what no other OSD has.
func keepLastCopies(ctx context.Context, r *client.Reader, leavers []leaver, osdmap *model.OSDMap) error {
	// One that is away for a moment during its move is no ground for a refusal: it stays until it is safe to destroy.
	down := slices.DeleteFunc(slices.Clone(leavers), func(l leaver) bool { return l.Up != 0 || (l.moving && !l.dead()) })
	if len(down) == 0 {
		return nil
	}
	groups, groupErr := r.PGStates(ctx)
	// A placement group gets the state recovery_unfound only when its turn to recover has come. The status counts its
	// objects as soon as it has peered, so it must be no older than the states.
	summary, summaryErr := client.NewRead[model.Status]("status").Get(ctx, r)
	if err := cmp.Or(groupErr, summaryErr); err != nil {
		return err
	}
	return cmp.Or(checkLastCopies(down, groups, osdmap), checkUnfound(down[0], summary.PGs.Unfound))
}

// awaitEmpty returns nil once Ceph says that the OSD holds nothing that is needed.
func awaitEmpty(ctx context.Context, r *client.Reader, l leaver, fill *model.Fill) error {
	// In JSON, a refusal is an answer and not an error.
	answer, err := client.NewRead[struct {
		Safe []int `json:"safe_to_destroy"`
	}]("osd safe-to-destroy", client.Arg("ids", []string{strconv.Itoa(l.ID)})).ViaManager().Get(ctx, r)
	if code := client.Errno(err); err != nil && code != syscall.EBUSY && code != syscall.EAGAIN {
		return err
	}
	if slices.Contains(answer.Safe, l.ID) {
		return nil
	}
	status, err := r.Status(ctx)
	if err != nil {
		return err
	}
	if l.Up == 0 {
		return kit.Waiting(reasonRetiring, "%s is down, and is kept until all of its data has every copy elsewhere; %s",
			l, estimate(status))
	}
	use := cmp.Or(model.Find(fill.OSDs, func(u *model.OSDUse) bool { return u.ID == l.ID }), &model.OSDUse{})
	return kit.Waiting(reasonRetiring, "Moving data off %s: it has %s left; %s",
		l, model.Plural(use.PGs, "placement group"), estimate(status))
}

func estimate(status *model.Status) string {
	objects := status.PGs.Misplaced + status.PGs.Degraded
	if status.PGs.ObjectsPerSecond <= 0 {
		return fmt.Sprintf("%d objects are to be copied, and there is no estimate until some have been", objects)
	}
	left := time.Duration(float64(objects)/status.PGs.ObjectsPerSecond+1) * time.Second
	return fmt.Sprintf("%d objects are to be copied, in about %s", objects, left)
}

// dismiss takes an OSD out of Ceph, which only takes one that is down. Its daemon is then Gone.
func dismiss(ctx context.Context, ceph *client.Client, l leaver) error {
	writes := []client.Write{
		client.SetRecord(dismissalRecords+strconv.Itoa(l.ID), dismissalRecord{UUID: l.UUID}),
		osd.SetFlag("noup", l.Name()), mark("down", l.ID), mark("out", l.ID),
	}
	if l.replace {
		vacancy := osd.Vacancy{Node: l.node, UUID: l.UUID, UpFrom: l.UpFrom}
		writes = append(writes, client.SetRecord(osd.VacancyKey(l.ID), vacancy), remove("destroy", l.ID))
	} else {
		writes = append(writes, remove("purge", l.ID))
	}
	return cmp.Or(ceph.Do(ctx, writes...), kit.Waiting(reasonRetiring, "%s is leaving the cluster", l.Name()))
}

// mark marks an OSD "down", "out" or "in".
func mark(state string, id int) client.Write {
	return client.NewWrite("osd "+state, client.Arg("ids", []string{strconv.Itoa(id)}))
}

// remove takes "purge", or "destroy", which leaves the ID.
func remove(how string, id int) client.Write {
	return client.NewWrite("osd "+how+"-actual", client.Arg("id", id), client.Arg("yes_i_really_mean_it", true))
}
