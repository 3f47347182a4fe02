package pool

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// observation is what the state of pools is decided from.
type observation struct {
	osdmap *model.OSDMap
	crush  *model.CrushMap
	status *model.Status
	usage  *model.Usage
	report groupReport
}

// observe asks the manager for its report only if the activity of one of these pools is in doubt.
func observe(ctx context.Context, r *client.Reader, pools []*model.Pool) (observation, error) {
	osdmap, crush, mapErr := observeMaps(ctx, r)
	status, statusErr := r.Status(ctx)
	usage, usageErr := r.Usage(ctx)
	seen := observation{osdmap: osdmap, crush: crush, status: status, usage: usage}
	if err := cmp.Or(mapErr, statusErr, usageErr); err != nil || !seen.inDoubt(pools) {
		return seen, err
	}
	// Whatever keeps the manager from answering shows in the cluster's health, and stops no I/O.
	if report, err := listGroups.Cached(ctx, r); err == nil {
		seen.report = *report
	}
	return seen, nil
}

// Observe reports on the pools of one object, all but its Access. It wraps driver.ErrNotFound as Find does.
func (p *Pools) Observe(ctx context.Context, r *client.Reader, spec Spec) (driver.DataState, error) {
	set, err := Find(ctx, r, spec)
	if err != nil {
		return driver.DataState{}, err
	}
	seen, err := observe(ctx, r, set.pools)
	if err != nil {
		return driver.DataState{}, err
	}
	return seen.stateOf(set, func(id int64) bool { return p.MayBeDegraded == nil || p.MayBeDegraded(id) }), nil
}

func (o observation) stateOf(set Set, mayBeDegraded func(poolID int64) bool) driver.DataState {
	state := driver.DataState{
		Replicas: int32(set.MetaPool.Size), Protection: o.protection(set.DataPool), NoRedundancy: set.DataPool.Size == 1,
		Space: o.space(set.DataPool), Fullness: o.fullness(set.pools), Coding: o.osdmap.Erasure(set.DataPool),
	}
	var inactive, full error
	for _, pool := range set.pools {
		inactive, full = cmp.Or(inactive, o.inactive(pool)), cmp.Or(checkFull(pool), full)
		recovering := o.status.PGs.Degraded > 0 && mayBeDegraded(pool.ID)
		if lack := shortfallOf(pool, o.osdmap, o.crush, recovering); lack.Missing > state.Shortfall.Missing {
			state.Shortfall = lack
		}
	}
	state.Serving, state.Unusable = inactive == nil, cmp.Or(full, inactive)
	return state
}

func checkFull(pool *model.Pool) error {
	switch {
	case pool.HasFlag("full_quota"):
		return kit.Stalled(driver.ReasonFull, "The pool %s is full: it has reached its quota, and takes no writes. "+
			"Raise spec.quota, or delete claims and erase them with `keelson volume purge`", pool.Name)
	case pool.HasFlag("full"):
		return kit.Stalled(driver.ReasonFull, "The pool %s is full: a disk has no space left, and the pool takes no writes. "+
			"Add disks or delete volumes", pool.Name)
	}
	return nil
}

func (o observation) protection(pool *model.Pool) string {
	text := fmt.Sprintf("%d copies", pool.Size)
	if erasure := o.osdmap.Erasure(pool); erasure != nil {
		text = fmt.Sprintf("%d+%d chunks", erasure.DataChunks, erasure.CodingChunks)
	} else if pool.Size == 1 {
		return "1 copy"
	}
	if domain, _ := o.crush.ShapeOf(pool.Rule); domain != "" {
		return text + " by " + model.DomainOf(domain)
	}
	return text
}

func usageOf(usage *model.Usage, pool string) *model.PoolUsage {
	return model.Find(usage.Pools, func(p *model.PoolUsage) bool { return p.Name == pool })
}

func (o observation) space(pool *model.Pool) driver.Space {
	used := usageOf(o.usage, pool.Name)
	if used == nil {
		return driver.Space{}
	}
	space := driver.Space{Used: used.Stats.Stored, Available: int64(float64(used.Stats.Available) * fillable(o.osdmap, o.crush, pool))}
	if pool.Quota > 0 {
		space.Available = min(space.Available, max(pool.Quota-space.Used, 0))
	}
	space.Total = space.Used + space.Available
	return space
}

// fillable is the share of its disks that a pool can use. Ceph's estimate counts all of a failure domain that
// is so much larger than the others that it can never be filled, and it counts the OSDs that are out.
func fillable(osdmap *model.OSDMap, crush *model.CrushMap, pool *model.Pool) float64 {
	if !crush.StartsAtRoot(pool.Rule) {
		return 1
	}
	domain, class := crush.ShapeOf(pool.Rule)
	weights, total := crush.Weights(class)[domain], int64(0)
	for _, weight := range weights {
		total += weight
	}
	var out []int
	for _, osd := range osdmap.OSDs {
		if osd.In == 0 {
			out = append(out, osd.ID)
		}
	}
	if len(out) > 0 {
		weights = crush.Without(out).Weights(class)[domain]
	}
	if len(weights) == 0 {
		return 1
	}
	return min(float64(model.LargestStripe(weights, min(pool.Size, len(weights)))*int64(pool.Size))/float64(total), 1)
}

// fullness returns the state of the fullest OSD that can hold data of these pools. The pools' own flags cannot
// tell: a quota sets "full" too, and hides the flags that the OSDs would cause.
func (o observation) fullness(pools []*model.Pool) driver.Fullness {
	fullest := driver.HasRoom
	for _, pool := range pools {
		reaches := o.crush.Reach(pool.Rule)
		for _, osd := range o.osdmap.OSDs {
			if reaches(osd.ID) {
				fullest = max(fullest, fullnessOf(osd))
			}
		}
	}
	return fullest
}

// fullnessOf takes "backfillfull", five points before writes stop, for nearly full. "nearfull" is only an early warning.
func fullnessOf(osd model.OSD) driver.Fullness {
	switch {
	case osd.Up == 0 || osd.In == 0:
		// Ceph stops no pool for such an OSD.
		return driver.HasRoom
	case slices.Contains(osd.State, "full"):
		return driver.Full
	case slices.Contains(osd.State, "backfillfull"):
		return driver.NearlyFull
	}
	return driver.HasRoom
}

// shortfallOf counts a copy as missing for each failure domain in which an OSD is down and not yet out, and for
// each domain that the pool has too few of. Once Ceph has another place for a copy, it is missing until it has
// been made there, which is what recovering says.
func shortfallOf(pool *model.Pool, osdmap *model.OSDMap, crush *model.CrushMap, recovering bool) driver.Shortfall {
	domainType, _ := crush.ShapeOf(pool.Rule)
	serving, failing, reaches := map[string]bool{}, map[string]bool{}, crush.Reach(pool.Rule)
	for _, osd := range osdmap.OSDs {
		if crush.Parent(osd.ID) == "" || !reaches(osd.ID) {
			continue
		}
		domain := osd.UUID
		if domainType != model.TypeOSD {
			domain = crush.Ancestor(osd.ID, domainType)
		}
		// An OSD that is up serves its copies even while they are being moved off it.
		// A new OSD that has yet to start lacks no copy until Ceph counts an object as degraded.
		if starting := osd.UpFrom == 0 && osd.In != 0; osd.Up != 0 || (starting && !recovering) {
			serving[domain] = true
		} else if osd.In != 0 && osd.UpFrom > 0 && crush.Weight(osd.ID) > 0 {
			failing[domain] = true
		}
	}
	// A rule from elsewhere may put several copies in one domain.
	certain := pool.Size - len(serving)*crush.CopiesPerDomain(pool.Rule)
	switch likely := min(len(failing), pool.Size); {
	case likely > max(certain, 1):
		// Whether any data has copies on all of those OSDs depends on its placement.
		return driver.Shortfall{Missing: likely, Estimated: true}
	case certain > 0 || likely > 0:
		return driver.Shortfall{Missing: max(certain, likely)}
	case recovering:
		return driver.Shortfall{Missing: 1, Estimated: true}
	}
	return driver.Shortfall{}
}

// Only a manager knows the states of placement groups, and its list of them can be tens of megabytes. I/O needs no
// manager. So the list is asked for only when the monitors' summary leaves a doubt, and without it the OSD map decides.

// CheckActive returns kit.Waiting if a pool cannot serve all of its data.
func CheckActive(ctx context.Context, r *client.Reader, pool *model.Pool) error {
	seen, err := observe(ctx, r, []*model.Pool{pool})
	if err != nil {
		return err
	}
	return seen.inactive(pool)
}

// isCreating is true until each of a new pool's placement groups has peered once. The OSDs tell the monitors so.
func isCreating(pool *model.Pool) bool { return pool.HasFlag("creating") }

// allActive reports whether the monitors' summary is current, and shows every placement group as active. They repeat
// a manager's last report for as long as there is no other, and hear of a new pool's groups some seconds late.
func (o observation) allActive() bool {
	groups := 0
	for _, pool := range o.osdmap.Pools {
		groups += pool.PGs
	}
	return o.status.Managers.Available && o.status.PGs.Count == groups && o.status.AllActive()
}

// inDoubt is false if the summary and the OSD map agree: all is active, or the pool is still being created.
func (o observation) inDoubt(pools []*model.Pool) bool {
	allActive := o.allActive()
	return slices.ContainsFunc(pools, func(pool *model.Pool) bool { return allActive == isCreating(pool) })
}

func (o observation) allUp() bool {
	return !slices.ContainsFunc(o.osdmap.OSDs, func(osd model.OSD) bool { return osd.Up == 0 })
}

func (o observation) inactive(pool *model.Pool) error {
	groups := map[groupState]int{}
	for _, group := range o.report.Groups {
		if group.Pool == poolOfGroup(pool.ID) {
			groups[group.State]++
		}
	}
	lacking := pool.PGs - groups[groupActive]
	// The manager hears of a new pool's groups up to five seconds after the monitors have.
	isLate := groups[groupInactive] == 0 && !isCreating(pool) && o.allUp() && inactiveByMap(pool, o.osdmap, o.crush, false) == nil
	switch {
	case o.report.Complete && lacking > 0 && !isLate:
		return kit.Waiting("Inactive", "The pool %s is inactive: %d of its %d placement groups cannot serve I/O "+
			"until enough of their OSDs are up", pool.Name, lacking, pool.PGs)
	case o.report.Complete:
		return nil
	case isCreating(pool):
		return kit.Waiting("Inactive", "The pool %s is inactive: its placement groups are being created, "+
			"which needs enough of their OSDs to be up", pool.Name)
	case o.allActive():
		return nil
	}
	return inactiveByMap(pool, o.osdmap, o.crush, o.status.SomeDown())
}

// inactiveByMap returns nil if every placement group of the pool has min_size OSDs up, wherever CRUSH has put it.
// someDown is true if the last manager knew of a group, in any pool, whose latest writes are only on OSDs that are down.
// Those were at least min_size.
func inactiveByMap(pool *model.Pool, osdmap *model.OSDMap, crush *model.CrushMap, someDown bool) error {
	for _, pg := range osdmap.Remapped {
		if owner := osdmap.PoolOfGroup(pg.ID); owner != nil && owner.ID == pool.ID && osdmap.CountUp(pg.Acting) < pool.MinSize {
			return kit.Waiting("Inactive", "The pool %s is inactive: its placement group %s has too few OSDs up, "+
				"and its data has yet to reach others", pool.Name, pg.ID)
		}
	}
	domain, _ := crush.ShapeOf(pool.Rule)
	all, down, reaches := map[string]bool{}, map[string]bool{}, crush.Reach(pool.Rule)
	for _, osd := range osdmap.OSDs {
		// An OSD that is out, or has lost its weight, may have gone down with data that has yet to move.
		takesData, mayHoldData := osd.In != 0 && crush.Weight(osd.ID) > 0, osd.Up == 0 && osd.UpFrom > 0 && !osd.Destroyed()
		if (!takesData && !mayHoldData) || !reaches(osd.ID) {
			continue
		}
		within := strconv.Itoa(osd.ID)
		if domain != "osd" {
			within = crush.Ancestor(osd.ID, domain)
		}
		all[within] = true
		if osd.Up == 0 {
			down[within] = true
		}
	}
	each := crush.CopiesPerDomain(pool.Rule)
	if lost := len(down) * each; min(pool.Size, len(all)*each)-lost >= pool.MinSize && (!someDown || lost < pool.MinSize) {
		return nil
	}
	return kit.Waiting("Inactive", "The pool %s may be inactive: it needs %d of its %d copies, and OSDs are down on %d of %s. "+
		"No manager is there to say more",
		pool.Name, pool.MinSize, pool.Size, len(down), model.Plural(len(all), model.DomainOf(domain)))
}

var listGroups = client.NewRead[groupReport]("pg dump", client.Arg("dumpcontents", []string{"pgs_brief"})).ViaManager()

// groupReport is what the manager knows of the placement groups. The zero value is no report.
type groupReport struct {
	// Complete is false while a manager that has just started has yet to hear from the OSDs.
	Complete bool `json:"pg_ready"`
	Groups   []struct {
		Pool  poolOfGroup `json:"pgid"`
		State groupState  `json:"state"`
	} `json:"pg_stats"`
}

// These two keep no text, since a large cluster has hundreds of thousands of placement groups.
type (
	poolOfGroup int64
	groupState  uint8
)

const (
	groupInactive groupState = iota
	groupActive
	// groupUnheard is the state of a group of which the manager has no news since it was created.
	groupUnheard
)

func (p *poolOfGroup) UnmarshalText(text []byte) error {
	pool, _, _ := bytes.Cut(text, []byte("."))
	id, err := strconv.ParseInt(string(pool), 10, 64)
	*p = poolOfGroup(id)
	return err
}

func (s *groupState) UnmarshalText(text []byte) error {
	switch state := string(text); {
	case model.IsActive(state):
		*s = groupActive
	case state == "unknown", state == "creating+peering", state == "creating+activating":
		*s = groupUnheard
	default:
		*s = groupInactive
	}
	return nil
}
