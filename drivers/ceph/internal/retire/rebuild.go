package retire

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/stop"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// rebuildSurvey is what decides whose turn it is. Each function returns nil for yes, and is asked only if need be.
type rebuildSurvey struct {
	osd.Maps
	// settled asks whether the last turn is over, and all data has every copy.
	settled func() error
	// room asks whether the data of these OSDs fits elsewhere, and mayLose whether it stays available without them.
	room, mayLose func(osds []int) error
}

// turn says which leavers may go now.
type turn struct {
	// going leave as any other does. inPlace are given up while they still hold their copies.
	going, inPlace []leaver
	// held says why the others wait.
	held error
}

// nextTurn holds back the OSDs that are waiting to be rebuilt, except for those of one failure domain. It gives up a copy
// only if the data of not even one of them can be moved first.
func nextTurn(leavers []leaver, s rebuildSurvey) (t turn) {
	var waiting, crippled []leaver
	for _, l := range leavers {
		switch {
		case !l.rebuild || l.moving || l.dead():
			t.going = append(t.going, l)
		case l.missing:
			// An idle OSD may not notice for a long time that its database has gone.
			crippled = append(crippled, l)
		default:
			waiting = append(waiting, l)
		}
	}
	if len(crippled) > 0 {
		if t.held = s.mayLose(idsOf(crippled)); t.held == nil {
			t.inPlace = crippled
		}
		return t
	}
	if len(waiting) == 0 {
		return t
	}
	if i := slices.IndexFunc(waiting, func(l leaver) bool { return l.whyNotRetaken != "" }); i >= 0 {
		t.held = kit.Stalled(driver.ReasonRetireRefused, "%s is not rebuilt, because its disk would not be taken again. %s", waiting[i], waiting[i].whyNotRetaken)
		return t
	}
	count := model.Plural(len(waiting), "OSD")
	if len(t.going) > 0 {
		t.held = kit.Waiting(reasonRetiring, "%s will be rebuilt afterwards", count)
		return t
	}
	if err := s.settled(); err != nil {
		t.held = fmt.Errorf("%s will be rebuilt, but %w", count, err)
		return t
	}
	domain := stop.DomainOf(s.OSDs, s.Crush, waiting[0].ID)
	batch := slices.DeleteFunc(waiting, func(l leaver) bool { return stop.DomainOf(s.OSDs, s.Crush, l.ID) != domain })
	return s.startTurn(batch)
}

// startTurn tries all of a failure domain's OSDs, and then its first alone.
func (s rebuildSurvey) startTurn(batch []leaver) turn {
	choices := [][]leaver{batch, batch[:1]}
	for _, choice := range choices {
		if err := s.room(idsOf(choice)); err == nil {
			return turn{going: choice}
		} else if kit.IsWaiting(err) {
			return turn{held: err}
		}
	}
	var err error
	for _, choice := range choices {
		if err = s.mayLose(idsOf(choice)); err == nil {
			return turn{inPlace: choice}
		}
	}
	if pool := model.Find(s.OSDs.Pools, func(p *model.Pool) bool { return p.Size <= p.MinSize && s.Crush.Reach(p.Rule)(batch[0].ID) }); pool != nil {
		return turn{held: kit.Stalled(driver.ReasonRetireRefused, "%s is not rebuilt: its data has nowhere to go meanwhile, and the pool %s "+
			"cannot do without it. Add a disk first", batch[0], pool.Name)}
	}
	return turn{held: fmt.Errorf("%s is waiting to be rebuilt: %w", batch[0], err)}
}

func awaitSettled(ctx context.Context, r *client.Reader, m osd.Maps, nodes []driver.Node) error {
	if err := checkSuccessors(m, nodes); err != nil {
		return err
	}
	status, err := client.NewRead[model.Status]("status").Get(ctx, r)
	if err == nil && !status.AllClean() {
		return kit.Waiting(reasonRetiring, "all data must have every copy first; %s", estimate(&status))
	}
	return err
}

// checkSuccessors looks at what Ceph's placement groups may not show yet.
func checkSuccessors(m osd.Maps, nodes []driver.Node) error {
	if node := model.Find(nodes, func(n *driver.Node) bool { return n.Cordoned && len(n.Devices) > 0 }); node != nil {
		return kit.Waiting(reasonRetiring, "%s is cordoned, and may be about to be drained", node.Name)
	}
	if vacant := m.Records.Under(osd.VacancyRecords); len(vacant) > 0 {
		return kit.Waiting(reasonRetiring, "osd.%s has to be back on a new or wiped disk first", vacant[0])
	}
	for _, o := range m.OSDs.OSDs {
		record, err := m.Records.OfOSD(o.UUID)
		if err != nil {
			return err
		}
		if record.Owed > 0 || (o.Up == 0 && o.In != 0) {
			return kit.Waiting(reasonRetiring, "%s has to serve first", o.Name())
		}
	}
	return nil
}
