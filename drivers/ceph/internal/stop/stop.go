// Package stop says when daemons may be down, for a restart or for the drain of their node.
//
// The answer depends on the quorum and on the availability of data, which Ceph's `osd ok-to-stop` judges, and on no
// other part of Ceph's health. It holds only for the moment, so the core asks again until the daemons have stopped.
// During a drain the node's host bucket has the flag noout, for a limited time, so that its data is not copied elsewhere.
package stop

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/sets"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// maps is what the decisions of this package depend on, besides Ceph's objection.
type maps struct {
	monitors *model.MonMap
	osds     *model.OSDMap
	crush    *model.CrushMap
}

func observe(ctx context.Context, r *client.Reader) (maps, error) {
	monmap, monErr := r.MonMap(ctx)
	osdmap, osdErr := r.OSDMap(ctx)
	crush, crushErr := r.CrushMap(ctx)
	return maps{monmap, osdmap, crush}, cmp.Or(monErr, osdErr, crushErr)
}

func unsafe(format string, args ...any) error { return kit.Waiting("UnsafeToStop", format, args...) }

// MayRestart returns nil if a daemon may restart while the others are stopping. If it is alone in stopping and nothing
// is amiss, no later moment would be better, so it may even where that interrupts service.
func MayRestart(ctx context.Context, r *client.Reader, daemon driver.Workload, others []driver.Workload) error {
	m, err := observe(ctx, r)
	if err != nil {
		return err
	}
	daemons, alone := append(slices.Clone(others), daemon), len(others) == 0
	if err := m.checkCompany(daemon, others); err != nil {
		return err
	}
	// A cluster has two monitors only on its way to one or three, which is a better moment.
	if !alone || len(m.monitors.Mons) > 1 {
		if err := m.checkQuorum(daemons); err != nil {
			return err
		}
	}
	stopping, down := m.sortOSDs(daemons)
	if len(stopping) == 0 {
		return nil
	}
	objection, err := m.askToStop(ctx, r, stopping)
	if objection == nil {
		return err
	}
	if alone && len(down) == 0 {
		if clean, err := m.allClean(ctx, r); err != nil || clean {
			return err
		}
	}
	return objection.refusal()
}

// allClean reports whether all data has every copy. For some seconds after an OSD has been given up with its data, the
// manager's summary still says so.
func (m maps) allClean(ctx context.Context, r *client.Reader) (bool, error) {
	status, err := r.Status(ctx)
	if err != nil || !status.AllClean() {
		return false, err
	}
	if !slices.ContainsFunc(m.osds.OSDs, model.OSD.Destroyed) {
		return true, nil
	}
	reported, err := r.PGStates(ctx)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(reported.PGs, func(pg model.PGState) bool {
		return !strings.Contains(pg.State, "clean") || m.osds.CountUp(pg.Acting) < len(pg.Acting)
	}), nil
}

// checkCompany lets only the OSDs of one failure domain restart together.
func (m maps) checkCompany(daemon driver.Workload, others []driver.Workload) error {
	domain := m.narrowestDomain()
	domainOf := func(w driver.Workload) string { return m.crush.Ancestor(model.OSDNumber(w), domain) }
	for _, other := range others {
		if daemon.Type != model.TypeOSD || other.Type != model.TypeOSD || domainOf(daemon) != domainOf(other) {
			return kit.Waiting("Restarting", "%s has to serve again first", other)
		}
	}
	return nil
}

// MayLose returns nil if all data stays available without these OSDs. Unlike MayRestart, it makes no exception.
func MayLose(ctx context.Context, r *client.Reader, osds []int) error {
	m, err := observe(ctx, r)
	if err != nil {
		return err
	}
	var ids []string
	for _, id := range osds {
		ids = append(ids, strconv.Itoa(id))
	}
	objection, err := m.askToStop(ctx, r, ids)
	if objection == nil {
		return err
	}
	return objection.refusal()
}

// DomainOf names the bucket whose OSDs may stop together with this one.
func DomainOf(osdmap *model.OSDMap, crush *model.CrushMap, osd int) string {
	return crush.Ancestor(osd, maps{osds: osdmap, crush: crush}.narrowestDomain())
}

// narrowestDomain is the smallest type of bucket, from host up, by which a pool spreads its copies.
func (m maps) narrowestDomain() string {
	order := []string{"host", "rack", "zone"}
	narrowest := len(order) - 1
	for _, pool := range m.osds.Pools {
		if domain, _ := m.crush.ShapeOf(pool.Rule); pool.Name != model.ManagerPool || len(m.osds.Pools) == 1 {
			narrowest = min(narrowest, max(slices.Index(order, domain), 0))
		}
	}
	return order[narrowest]
}

// checkQuorum returns nil if the monitors that are not among the daemons are a quorum.
func (m maps) checkQuorum(daemons []driver.Workload) error {
	left := len(m.monitors.Quorum)
	for _, w := range daemons {
		if w.Type == model.TypeMon && m.monitors.InQuorum(w.ID) {
			left--
		}
	}
	if left > len(m.monitors.Mons)/2 {
		return nil
	}
	return unsafe("only %d of %d monitors would be left, which is no quorum", left, len(m.monitors.Mons))
}

// sortOSDs returns those of the daemons that are OSDs and up, and all OSDs that are down but should have data.
func (m maps) sortOSDs(daemons []driver.Workload) (stopping, down []string) {
	for _, w := range daemons {
		if osd := m.osds.ByID(model.OSDNumber(w)); w.Type == model.TypeOSD && osd != nil && osd.Up != 0 {
			stopping = append(stopping, w.ID)
		}
	}
	for _, osd := range m.osds.OSDs {
		if osd.Up == 0 && osd.In != 0 {
			down = append(down, strconv.Itoa(osd.ID))
		}
	}
	return stopping, down
}

// objection is a refusal by `osd ok-to-stop`. It lists placement groups.
type objection struct {
	Unsafe          int      `json:"num_not_ok_pgs"`
	Unknown         []string `json:"unknown_pgs"`
	AlreadyInactive []string `json:"bad_already_inactive"`
	BecomeInactive  []string `json:"bad_become_inactive"`
}

// askToStop returns nil if there is no objection.
func (m maps) askToStop(ctx context.Context, r *client.Reader, osds []string) (*objection, error) {
	out, err := client.NewRead[objection]("osd ok-to-stop", client.Arg("ids", osds)).ViaManager().Raw(ctx, r)
	var o objection
	if code := client.Errno(err); code == syscall.EBUSY || code == syscall.EAGAIN {
		if o, _ = client.Decode[objection](out, nil); len(o.groups()) == 0 {
			// Without a report there are no numbers to give, and the answer is the same.
			return &o, nil
		}
	} else if err != nil {
		return nil, err
	}
	clean, err := m.allClean(ctx, r)
	if err != nil {
		return nil, err
	}
	// The manager hears of a change seconds late, but the OSD map already says where data that has to move is served.
	var remapped []model.PGState
	for _, pg := range m.osds.Remapped {
		remapped = append(remapped, model.PGState{ID: pg.ID, Acting: pg.Acting})
	}
	m.addOverlooked(&o, remapped, osds)
	// The list of placement groups can be tens of megabytes, so it is read only when it can matter.
	if !clean || !m.everyPoolCanSpare(osds) {
		reported, err := r.PGStates(ctx)
		if err != nil {
			return nil, err
		}
		m.addOverlooked(&o, reported.PGs, osds)
		m.addOverlooked(&o, m.afterMoves(reported.PGs, osds), osds)
	}
	if len(o.groups()) == 0 {
		return nil, nil
	}
	return &o, nil
}

// afterMoves gives the placement groups whose data is moving as they may have become since they were reported. The OSDs
// that have a copy and are to keep it still serve. Any of the others may, and at worst those that are to stop.
func (m maps) afterMoves(groups []model.PGState, osds []string) (moved []model.PGState) {
	for _, pg := range groups {
		pool := m.osds.PoolOfGroup(pg.ID)
		if pool == nil || slices.Equal(pg.Up, pg.Acting) {
			continue
		}
		var staying, stopping, others []int
		for _, id := range sets.List(sets.New(slices.Concat(pg.Up, pg.Acting)...)) {
			switch {
			case m.osds.ByID(id) == nil:
			case slices.Contains(pg.Up, id) && slices.Contains(pg.Acting, id):
				staying = append(staying, id)
			case slices.Contains(osds, strconv.Itoa(id)):
				stopping = append(stopping, id)
			default:
				others = append(others, id)
			}
		}
		next := slices.Concat(staying, stopping, others)
		moved = append(moved, model.PGState{ID: pg.ID, Acting: next[:min(len(next), pool.Size)]})
	}
	return moved
}

func (o *objection) groups() []string {
	return slices.Concat(o.Unknown, o.AlreadyInactive, o.BecomeInactive)
}

// everyPoolCanSpare is true if the OSDs are on one host, and every pool can lose a host while it has all its copies.
func (m maps) everyPoolCanSpare(osds []string) bool {
	hosts := map[string]bool{}
	for _, id := range osds {
		hosts[m.crush.Parent(model.OSDNumber(driver.Workload{ID: id}))] = true
	}
	return len(hosts) == 1 && !slices.ContainsFunc(m.osds.Pools, func(p model.Pool) bool {
		domain, _ := m.crush.ShapeOf(p.Rule)
		return domain == "osd" || p.Size <= p.MinSize
	})
}

// addOverlooked adds the placement groups that would fall below their min_size, and that `osd ok-to-stop` passes over.
// Of a degraded group it considers only the OSDs that lack no object, although the group may need one that is still
// catching up. And in Ceph 20.2.4 it skips a group unless the last OSD of its acting set is among those asked about.
func (m maps) addOverlooked(o *objection, groups []model.PGState, osds []string) {
	listed := sets.New(o.groups()...)
	stopping := sets.New[int]()
	for _, id := range osds {
		stopping.Insert(model.OSDNumber(driver.Workload{ID: id}))
	}
	for _, pg := range groups {
		// A group that is stale or peering may well be active by now, so its state is no ground to pass over it.
		if !stopping.HasAny(pg.Acting...) || listed.Has(pg.ID) {
			continue
		}
		left := m.osds.CountUp(slices.DeleteFunc(slices.Clone(pg.Acting), stopping.Has))
		// The list does not say which OSDs of a recovering group lack objects, so none of them can be spared. But a
		// recovery that a full OSD holds up does not end by itself, and a restart may be what gives that OSD room.
		recovers := strings.Contains(pg.State, "recover") && !strings.Contains(pg.State, "recovery_toofull")
		if pool := m.osds.PoolOfGroup(pg.ID); pool != nil && (left < pool.MinSize || recovers) {
			o.Unsafe, o.BecomeInactive = o.Unsafe+1, append(o.BecomeInactive, pg.ID)
			listed.Insert(pg.ID)
		}
	}
}

func (o *objection) refusal() error {
	if o.Unsafe == 0 {
		return unsafe("Ceph cannot yet tell whether the data would stay available")
	}
	return unsafe("%d placement groups would be unavailable, because their other copies are down or behind", o.Unsafe)
}
