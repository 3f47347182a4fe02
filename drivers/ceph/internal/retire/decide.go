package retire

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// leavingRecord keeps an OSD's weight while its data moves off, in case the request is withdrawn.
type leavingRecord struct {
	UUID   string       `json:"uuid"`
	Weight model.Weight `json:"weight"`
}

// dismissalRecord is written before an OSD is kept down and marked out. Neither may outlast its purpose: an OSD whose
// request is withdrawn halfway has to serve again, and the flag on one that is destroyed is a health warning.
type dismissalRecord struct {
	UUID string `json:"uuid"`
}

const dismissalRecords = "dismissal/"

// leaver is an OSD that spec.retire lists.
type leaver struct {
	*model.OSD
	node    string
	replace bool
	// rebuild goes with replace. whyNotRetaken is empty if its disk would become an OSD again.
	rebuild       bool
	whyNotRetaken string
	// dismissing is true once it has been told to stay down.
	dismissing bool
	// missing is true if its node no longer has the device, or its database. A claim's volume is also detached by a drain.
	missing bool
	// lacksDatabase is true if its node is up and has its data device, but not its database.
	lacksDatabase bool
	// moving is true once its data has begun to move off.
	moving bool
	// downFor is zero while it is up, and nodeUpFor while its node is down or cordoned.
	downFor, nodeUpFor time.Duration
}

func (l leaver) String() string { return l.Name() + " on " + l.node }

// deadAfter is how long an OSD must have been down to count as dead. Ceph waits as long before it marks one out.
const deadAfter = 10 * time.Minute

// dead tells a lost OSD from one that restarts, or whose node does. A device that vanishes while its data
// moves gets the whole time too, since it worked when it was listed.
//
// An OSD may wait for days to be rebuilt, so it is not dead because its node or its disk is away for a moment.
func (l leaver) dead() bool {
	if l.rebuild && !l.moving {
		return l.Up == 0 && (l.lacksDatabase || l.dismissing || min(l.downFor, l.nodeUpFor) >= deadAfter)
	}
	return l.Up == 0 && (l.downFor >= deadAfter || (l.missing && !l.moving) || (l.rebuild && l.lacksDatabase))
}

// sortDevices returns the IDs of the devices that have left the cluster, and the OSDs that are to leave.
func sortDevices(spec *v1alpha1.StorageClusterSpec, nodes []driver.Node, m osd.Maps) ([]string, []leaver, error) {
	removed := []string{}
	var leavers []leaver
	var errs []error
	for _, node := range slices.Concat(nodes, forgotten(spec, nodes, m)) {
		for _, device := range node.Devices {
			action, o := spec.RetireActionFor(node.Name, device.ID), m.OSDs.ByUUID(device.ID)
			if o == nil && (device.Formatted || action != "") {
				removed = append(removed, device.ID)
			} else if o != nil && action != "" {
				l := leaver{OSD: o, node: node.Name, missing: device.Incomplete() && device.Claim == "", whyNotRetaken: node.Specs[device.ID].WhyNotRetaken}
				if node.Ready {
					l.nodeUpFor, l.lacksDatabase = time.Since(node.Since), device.LacksDatabase() && !device.Missing
				}
				l.rebuild = action == v1alpha1.RetireRebuild
				l.replace = l.rebuild || action == v1alpha1.RetireReplace
				dismissal, dismissalErr := model.RecordOf[dismissalRecord](m.Records, dismissalRecords+strconv.Itoa(o.ID))
				l.dismissing, errs = dismissal != nil && dismissal.UUID == o.UUID, append(errs, dismissalErr)
				record, err := model.RecordOf[leavingRecord](m.Records, osd.LeavingKey(o.ID))
				l.moving = record != nil && record.UUID == o.UUID
				leavers, errs = append(leavers, l), append(errs, err)
			}
		}
	}
	return removed, leavers, errors.Join(errs...)
}

// forgotten stands in for the devices in spec.retire that Ceph has and no node lists. That happens to a disk that was
// dead when Kubernetes was lost.
func forgotten(spec *v1alpha1.StorageClusterSpec, nodes []driver.Node, m osd.Maps) (found []driver.Node) {
	for _, entry := range spec.Retire {
		lists := func(node driver.Node) bool {
			return slices.ContainsFunc(node.Devices, func(d v1alpha1.Device) bool { return d.ID == entry.Device })
		}
		if o := m.OSDs.ByUUID(entry.Device); o != nil && !slices.ContainsFunc(nodes, lists) {
			node := osd.NodeOf(m.Records, m.Crush.Parent(o.ID))
			found = append(found, driver.Node{Name: node, Devices: []v1alpha1.Device{{ID: entry.Device}}})
		}
	}
	return found
}

// tidy undoes what has been withdrawn, and drops the records and host buckets that have served their purpose.
func tidy(spec *v1alpha1.StorageClusterSpec, m osd.Maps, leavers []leaver) (writes []client.Write, err error) {
	numbers := slices.Concat(m.Records.Under(osd.LeavingRecords), m.Records.Under(osd.VacancyRecords), m.Records.Under(dismissalRecords))
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		id, _ := strconv.Atoi(number)
		leaving, leavingErr := model.RecordOf[leavingRecord](m.Records, osd.LeavingKey(id))
		vacancy, vacancyErr := model.RecordOf[osd.Vacancy](m.Records, osd.VacancyKey(id))
		dismissal, dismissalErr := model.RecordOf[dismissalRecord](m.Records, dismissalRecords+number)
		if err := errors.Join(leavingErr, vacancyErr, dismissalErr); err != nil {
			return nil, err
		}
		if slices.Contains(idsOf(leavers), id) {
			continue
		}
		o := m.OSDs.ByID(id)
		if dismissal != nil {
			if o != nil {
				writes = append(writes, osd.UnsetFlag("noup", o.Name()))
			}
			if o != nil && o.UUID == dismissal.UUID {
				writes = append(writes, mark("in", id))
			}
			writes = append(writes, client.RemoveRecord(dismissalRecords+number))
		}
		if leaving != nil {
			if o != nil && o.UUID == leaving.UUID {
				writes = append(writes, osd.Reweight(id, leaving.Weight))
			}
			writes = append(writes, client.RemoveRecord(osd.LeavingKey(id)))
		}
		switch {
		case vacancy == nil:
		case o == nil || o.UUID == vacancy.UUID || o.UpFrom != vacancy.UpFrom:
			// The ID is gone, or the old device has stayed, or its successor has been up.
			writes = append(writes, client.RemoveRecord(osd.VacancyKey(id)))
		case o.Destroyed() && spec.RetireActionFor(vacancy.Node, vacancy.UUID) == v1alpha1.RetireRemove:
			writes = append(writes, remove("purge", id))
		}
	}
	for _, node := range m.Records.Under(osd.HostRecords) {
		if !spec.RetiresNode(node) {
			continue
		}
		host, err := osd.HostOf(m.Records, node)
		if err != nil {
			return nil, err
		}
		if bucket := m.Crush.Bucket(host.Bucket); bucket == nil || len(bucket.Items) == 0 {
			writes = append(writes, osd.RemoveFromCrush(host.Bucket),
				client.RemoveRecord(osd.HostRecords+node), client.RemoveRecord(model.DrainKey(node)))
		}
	}
	return writes, nil
}

// departure says how each leaver goes.
type departure struct {
	// atOnce are dead disks that are being replaced. Their copies are made anew on their successors.
	atOnce []leaver
	// movers go when Ceph says that they hold nothing that is needed.
	movers []leaver
	// held says why the others stay.
	held error
}

// decideDeparture is given checkRoom for a set of OSDs. A move that has begun is seen through while there is room for it.
func decideDeparture(leavers []leaver, room func(osds []int) error) departure {
	split := func(finishMoves bool) (d departure) {
		for _, l := range leavers {
			if keepsMoving := finishMoves && l.moving; l.replace && l.dead() && !keepsMoving {
				d.atOnce = append(d.atOnce, l)
			} else {
				d.movers = append(d.movers, l)
			}
		}
		d.held = room(idsOf(d.movers))
		return d
	}
	d := split(true)
	if d.held != nil {
		d = split(false)
	}
	if d.held == nil {
		return d
	}
	if !slices.ContainsFunc(d.movers, func(l leaver) bool { return l.Up != 0 || !l.replace }) {
		d.held = kit.Waiting(reasonRetiring, "%s is down, and there is no room for its data elsewhere. "+
			"It is replaced once it has been down for %d minutes, unless it comes back", d.movers[0], deadAfter/time.Minute)
	}
	d.movers = nil
	return d
}

func idsOf(leavers []leaver) (ids []int) {
	for _, l := range leavers {
		ids = append(ids, l.ID)
	}
	return ids
}

func checkUnfound(down leaver, objects int64) error {
	if objects == 0 {
		return nil
	}
	return kit.Stalled(driver.ReasonRetireRefused, "%s is down, and may hold the last copy of %s that Ceph cannot find. "+
		"Bring it back, or give them up with `ceph pg PGID mark_unfound_lost`", down, model.Plural(int(objects), "object"))
}

// checkLastCopies keeps OSDs that are down for as long as they may hold what no other has.
func checkLastCopies(down []leaver, groups *model.PGStates, osdmap *model.OSDMap) error {
	var lost, unsure int
	for _, pg := range groups.PGs {
		is := func(states ...string) bool {
			return slices.ContainsFunc(strings.Split(pg.State, "+"), func(s string) bool { return slices.Contains(states, s) })
		}
		switch {
		case is("creating") && !is("stale"):
			// It has never been active, so it holds nothing, and it may need these OSDs to go before it can be.
		case is("down", "incomplete", "recovery_unfound", "backfill_unfound"):
			lost++
		case is("stale") && len(pg.Acting) <= 1:
			// A group is stale from when its primary goes down until another has reported, which for a last copy is never.
			lost++
		case pg.State == "unknown" && hasOneCopy(osdmap.PoolOfGroup(pg.ID)):
			// A group that no manager has heard of stays unknown for good if its only OSD is down.
			lost++
		case is("peering", "activating", "unknown", "stale"):
			unsure++
		case slices.ContainsFunc(down, func(l leaver) bool { return slices.Contains(pg.Acting, l.ID) }):
			// The group's report dates from before the OSD went down.
			unsure++
		}
	}
	switch {
	case lost > 0:
		return kit.Stalled(driver.ReasonRetireRefused, "%s is down, and may hold the last copy of %d of %d placement groups. "+
			"Bring it back, or delete the pools that were on it", down[0], lost, len(groups.PGs))
	case unsure > 0:
		return kit.Waiting(reasonRetiring, "Waiting to learn whether %d placement groups have a copy besides that on %s",
			unsure, down[0].Name())
	}
	return nil
}

func hasOneCopy(pool *model.Pool) bool { return pool != nil && pool.Size == 1 }

// checkRoom refuses to move data that has nowhere to go.
func checkRoom(movers []int, m osd.Maps, fill *model.Fill) error {
	if len(movers) == 0 {
		return nil
	}
	osdmap, crush, vacancies := m.OSDs, m.Crush, m.Records.Under(osd.VacancyRecords)
	var names []string
	for _, id := range movers {
		names = append(names, fmt.Sprint("osd.", id))
	}
	refuse := func(format string, args ...any) error {
		return kit.Stalled(driver.ReasonRetireRefused, "The data on %s has nowhere to go: %s",
			kit.Names(names), fmt.Sprintf(format, args...))
	}
	after, limit := crush.Without(movers), int64(model.PercentOf(osdmap.NearFullRatio))
	if after.Domains("")["osd"] == 0 {
		return refuse("no other disk would be left. Add one first")
	}
	for _, pool := range osdmap.Pools {
		if pool.Name == model.ManagerPool {
			continue
		}
		domain, class := crush.ShapeOf(pool.Rule)
		left := after.Domains(class)[domain]
		if left < pool.Size {
			return refuse("the pool %s needs %s, and %d would be left. Add a disk first, or lower the pool's replicas",
				pool.Name, model.Plural(pool.Size, model.DomainOf(domain)), left)
		}
		hasClass := func(osd int) bool { return class == "" || crush.Class(osd) == class }
		for _, id := range movers {
			if !hasClass(id) {
				continue
			}
			// With no failure domain to spare, data can only move within its own.
			within := model.CrushRoot
			if own := crush.Ancestor(id, domain); left == pool.Size && domain != "osd" && after.Weighs(own) {
				within = own
			}
			takesData := func(osd int) bool {
				return hasClass(osd) && (within == model.CrushRoot || crush.Ancestor(osd, domain) == within)
			}
			used, room, err := sumFill(fill, osdmap, after, takesData)
			if err != nil {
				return err
			}
			if used*100 <= room*limit {
				continue
			}
			// An OSD that is being replaced has no size at present, and its successor will bring room.
			isComing := func(o *model.OSD) bool {
				return takesData(o.ID) && after.Weight(o.ID) > 0 && slices.Contains(vacancies, strconv.Itoa(o.ID))
			}
			if coming := model.Find(osdmap.OSDs, isComing); coming != nil {
				return awaitSuccessor(strconv.Itoa(coming.ID))
			}
			return refuse("%d MiB would have to fit on the %d MiB left in %s, which is more than %d%%. "+
				"Add a disk first, or delete data", used>>10, room>>10, within, limit)
		}
	}
	return nil
}

// sumFill returns, in KiB, what the chosen OSDs hold and the size of those among them that keep their weight.
func sumFill(fill *model.Fill, osdmap *model.OSDMap, after *model.CrushMap, chosen func(osd int) bool) (used, room int64, err error) {
	for _, use := range fill.OSDs {
		if !chosen(use.ID) {
			continue
		}
		used += use.UsedKiB
		if after.Weight(use.ID) == 0 {
			continue
		}
		if osd := osdmap.ByID(use.ID); use.KiB == 0 && osd != nil && osd.Up != 0 && osd.In != 0 {
			return 0, 0, kit.Waiting("DaemonsStarting", "%s has not yet reported its size", osd.Name())
		}
		room += use.KiB
	}
	return used, room, nil
}
