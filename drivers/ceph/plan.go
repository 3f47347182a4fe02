package ceph

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/health"
	"keelson.dev/keelson/drivers/ceph/internal/mgr"
	"keelson.dev/keelson/drivers/ceph/internal/mon"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/stop"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// quorumLost is how long the monitors must have been out of reach before a setting is blamed or a recovery is offered.
const quorumLost = 20 * time.Second

// Plan implements driver.System. It only reads from Ceph: Configure carries out what the new state records.
func (s *system) Plan(ctx context.Context, c *driver.Cluster, survey driver.Survey) (driver.Plan, error) {
	st, err := decodeState(c.Identity)
	if err != nil {
		return driver.Plan{}, err
	}
	var plan driver.Plan
	v, nodes := s.view(c), model.WithRetired(&c.Spec, survey.Nodes)
	// A monitor or manager may move off a retiring node at once, but their number drops only after that node's OSDs
	// have gone. So they are planned with a spec that retires only such nodes.
	vacated := c.Spec
	vacated.Retire = nil
	st.TakeAddresses(survey.Addresses)
	st.FollowClaimSets(survey.Nodes)
	switch monmap, noQuorum := st.Quorum(ctx, v.Ceph); {
	case st.Recovery != nil:
		plan.Tasks, err = st.PlanRecovery(ctx, v, survey)
	case c.TakingOver:
		// The monitors and managers stay where the other operator has them, and the keys as they are.
		if err = kit.Waiting("TakingOver", "The cluster is being taken over. `keelson takeover rook` goes on with that"); noQuorum == nil {
			err = errors.Join(err, st.PlanSettings(ctx, v))
		}
	case noQuorum == nil:
		st.Formed = true
		st.LearnKeyType(v.Ceph.Key())
		records, recordErr := v.Ceph.Records(ctx)
		if recordErr == nil {
			vacated.Retire = model.Vacated(c.Spec.Retire, records)
		}
		releaseErr := st.PlanRelease(ctx, v, survey, &plan)
		if st.Upgrade == nil {
			releaseErr = errors.Join(releaseErr, v.Keys.PlanRekey(ctx, &st.authState, c.Spec.Upgrade.Paused))
		}
		monErr := s.monitors.Plan(ctx, v.Ceph, &st.monState, &vacated, monmap, nodes)
		monErr = cmp.Or(st.HoldRemoval(monmap, survey), monErr)
		hung, mgrErr := s.managers.Plan(ctx, v, &st.mgrState, nodes)
		frozen, frozenErr := s.frozen.Hung(ctx, v.Ceph)
		plan.Hung, plan.SetAside = append(hung, frozen...), st.StaleStores(monmap, survey.Nodes)
		err = errors.Join(recordErr, releaseErr, monErr, mgrErr, frozenErr, st.PlanRepairs(ctx, v, survey, &plan))
	case !st.Formed:
		st.Image = c.Spec.Image
	case v.Ceph.DownFor() > quorumLost:
		// Whoever is late after an outage gets the whole time again.
		s.monitors.Absences.Forget()
		s.managers.Absences.Forget()
		st.OverrideEdited(c.Spec.Ceph.Config)
		plan.Recoveries, err = st.Offer(c, survey)
	}
	st.PlaceManagers(&vacated, nodes)
	st.NoteSize(nodes)
	st.NoteKernels(survey.Nodes)

	plan.Nodes = slices.Concat(st.Managers, st.MonitorNodes())
	plan.Addresses = st.Services(&c.Spec)
	plan.Notices = append(plan.Notices, st.Notices(&c.Spec, survey.Nodes)...)
	var encodeErr error
	plan.State, encodeErr = st.encode(c.Identity.State)
	return plan, errors.Join(err, encodeErr)
}

// Configure implements driver.System. It carries out what Plan has stored in the state, and keeps up the settings,
// keys and pools that belong to no one node.
func (s *system) Configure(ctx context.Context, c *driver.Cluster, nodes []driver.Node) error {
	h, st, err := s.load(c)
	if err != nil {
		return err
	}
	// Settings come first, since a bad one may be what holds up the other steps.
	var releaseErr error
	if _, noQuorum := st.Quorum(ctx, h.View.Ceph); noQuorum == nil && st.Recovery == nil {
		releaseErr = st.ConfigureRelease(ctx, h)
	}
	if c.TakingOver {
		return releaseErr
	}
	// Side by side, so that a new cluster waits for no further round of the monitors.
	err = work.All(
		func() error { return s.monitors.Configure(ctx, h, &st.monState) },
		func() error { return mgr.ConfigureModules(ctx, h.Ceph, st.Port-mon.FirstPort) },
		func() error { return h.Keys.RenewCrashKey(ctx) },
		when(st.Recovery == nil, func() error { return s.managers.Configure(ctx, h, &st.mgrState) }),
		when(st.Recovery == nil && st.Upgrade == nil, func() error { return h.Keys.Rekey(ctx, c.Spec.Upgrade.Paused) }),
		func() error { return s.limits.Configure(ctx, h.Ceph, nodes, s.figures.Fill(), st.Recovery != nil) },
		func() error { return errors.Join(pool.RaiseTries(ctx, h.Ceph), osd.ForgetRemoved(ctx, h.Ceph)) },
		func() error { return errors.Join(pool.MarkRecorded(ctx, h.Ceph), osd.ConfigureDownOut(ctx, h.Ceph)) },
		func() error {
			return errors.Join(when(!st.Inherited, func() error { return pool.EnsureManagerPool(ctx, h.Ceph, &c.Spec, nodes) })(),
				h.Keys.ConfigureOldKeys(ctx, nodes), stop.ExpireDrains(ctx, h.Ceph))
		},
		when(st.Recovery == nil, func() error { return errors.Join(st.Repair(ctx, h), health.FindUnfound(ctx, h.Ceph)) }),
	)
	if kit.IsWaiting(err) {
		// Observe says why Ceph cannot be reached, and Plan what a recovery waits for.
		err = nil
	}
	return errors.Join(releaseErr, err)
}

// when returns a step that does nothing unless it is due.
func when(due bool, step func() error) func() error {
	if !due {
		return func() error { return nil }
	}
	return step
}
