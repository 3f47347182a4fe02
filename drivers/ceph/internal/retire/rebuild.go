package retire

import (
	"cmp"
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
	// serving asks whether all data is available, and no other node than this is in the middle of its turn.
	serving func(node string) error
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
	var waiting []leaver
	for _, l := range leavers {
		if !l.rebuild || l.moving || (l.dismissing && l.Up == 0) {
			t.going = append(t.going, l)
		} else {
			waiting = append(waiting, l)
		}
	}
	if len(waiting) == 0 {
		return t
	}
	if i := slices.IndexFunc(waiting, func(l leaver) bool { return l.whyNotRetaken != "" }); i >= 0 {
		t.held = kit.Stalled(driver.ReasonRetireRefused, "%s is not rebuilt, because its disk would not be taken again. %s", waiting[i], waiting[i].whyNotRetaken)
		return t
	}
	if i := slices.IndexFunc(waiting, leaver.broken); i >= 0 {
		early := s.mend(slices.DeleteFunc(slices.Clone(waiting), func(l leaver) bool { return !l.broken() || l.node != waiting[i].node }))
		early.going = append(early.going, t.going...)
		return early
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
	return s.startTurn(batch, batch[:1])
}

// broken includes an idle OSD, which may not notice for a long time that its database has gone.
func (l leaver) broken() bool { return l.dead() || l.lacksDatabase }

// mend lets the broken OSDs of one node go before their turn, since the data cannot have every copy until they have.
func (s rebuildSurvey) mend(broken []leaver) turn {
	if err := s.serving(broken[0].node); err != nil {
		return turn{held: fmt.Errorf("%s no longer serves, and will be rebuilt, but %w", broken[0], err)}
	}
	if up := slices.DeleteFunc(slices.Clone(broken), leaver.dead); len(up) == len(broken) {
		// One of them alone would move its data to the others, which are about to fail too.
		return s.startTurn(up, up)
	}
	return turn{going: slices.DeleteFunc(broken, func(l leaver) bool { return !l.dead() })}
}

func awaitServing(ctx context.Context, r *client.Reader, m osd.Maps, node string) error {
	for _, id := range m.Records.Under(osd.VacancyRecords) {
		if vacancy, err := model.RecordOf[osd.Vacancy](m.Records, osd.VacancyRecords+id); err != nil || vacancy.Node != node {
			return cmp.Or(err, awaitSuccessor(id))
		}
	}
	status, err := client.NewRead[model.Status]("status").Get(ctx, r)
	if err == nil && !status.AllActive() {
		return kit.Waiting(reasonRetiring, "all data must be available first. If it cannot become so, use `keelson disk replace`")
	}
	return err
}

func awaitSuccessor(id string) error {
	return kit.Waiting(reasonRetiring, "osd.%s has to be back on a new or wiped disk first", id)
}

// startTurn tries to move the data of all of a failure domain's OSDs, and then of the fewest that may move together.
// Failing that, it gives up all of them with their data, or the first alone.
func (s rebuildSurvey) startTurn(batch, fewest []leaver) turn {
	for _, choice := range [][]leaver{batch, fewest} {
		if err := s.room(idsOf(choice)); err == nil {
			return turn{going: choice}
		} else if kit.IsWaiting(err) {
			return turn{held: err}
		}
	}
	var err error
	for _, choice := range [][]leaver{batch, batch[:1]} {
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
		return awaitSuccessor(vacant[0])
	}
	if node := model.Find(nodes, func(n *driver.Node) bool { return len(n.Restarting) > 0 }); node != nil {
		return kit.Waiting(reasonRetiring, "%s has to finish restarting first", node.Restarting[0])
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
