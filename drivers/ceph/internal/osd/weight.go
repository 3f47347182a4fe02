package osd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// weightOfSize is a size in TiB, rounded as a record stores it so that the two compare equal.
func weightOfSize(bytes int64) model.Weight {
	return model.Weight(int64(float64(bytes)/(1<<40)*1e6)) / 1e6
}

// firstWeight is that of a device before any growth.
func firstWeight(device v1alpha1.Device) model.Weight {
	if device.Growth != nil {
		return weightOfSize(device.Growth.FromBytes)
	}
	return weightOfSize(device.Size.Value())
}

// weighedOSD is what decides an OSD's weight.
type weighedOSD struct {
	device      v1alpha1.Device
	record      model.OSDRecord
	weight      model.Weight
	up, neverUp bool
	// barred is true if weight on its host would break a pool, and evict if the weight that it has can be taken away.
	barred, evict bool
}

// weightChange is applied in the order of its fields, so that no interruption loses a weight or scales it twice.
type weightChange struct {
	before model.OSDRecord
	weight model.Weight
	after  model.OSDRecord
}

// decide gives weight only to an OSD that is up: a placement group whose OSDs are all new and down has no
// primary, although its data is intact elsewhere. A weight grows in proportion to the disk, which keeps an
// administrator's reduction, but not past the disk's size, in case one has already raised it.
func (o weighedOSD) decide() weightChange {
	record, weight := o.record, o.weight
	switch {
	case o.neverUp && !o.up:
		record.Owed, weight = firstWeight(o.device), 0
	case o.evict && weight > 0:
		record.Owed, weight = cmp.Or(record.Owed, weight), 0
	}
	if growth := o.device.Growth; growth != nil && o.up {
		if weighed := cmp.Or(record.WeighedBytes, growth.FromBytes); growth.UsableBytes > weighed && weighed > 0 {
			old := cmp.Or(record.Owed, weight)
			scaled := old * model.Weight(growth.UsableBytes) / model.Weight(weighed)
			record.Owed, record.WeighedBytes = min(scaled, max(old, weightOfSize(growth.UsableBytes))), growth.UsableBytes
		}
		// One that is down needs no restart: it takes the space when it starts.
		if growth.Pending() {
			record.RestartBytes = growth.ToBytes
		}
	}
	change := weightChange{before: record, weight: weight, after: record}
	if record.Owed > 0 && o.up && !o.barred {
		change.weight, change.after.Owed = record.Owed, 0
	}
	return change
}

// weighing holds the weightChanges of a node, as three rounds of commands.
type weighing struct {
	before, edits, after []client.Write
	// unfinished says why any OSD gets no data, or has space to take.
	unfinished error
}

// Weigh keeps the weights of a node's OSDs right, and says why any of them gets no data or has space to take.
func Weigh(ctx context.Context, c cluster.Handle, node driver.Node) error {
	m, err := ReadMaps(ctx, c.Ceph.Reader)
	if err != nil {
		return err
	}
	w, err := m.weigh(&c.Spec, node)
	if err != nil {
		return err
	}
	for _, round := range [][]client.Write{w.before, w.edits, w.after} {
		if err := c.Ceph.DoAll(ctx, round...); err != nil {
			return err
		}
	}
	return w.unfinished
}

func (m Maps) weigh(spec *v1alpha1.StorageClusterSpec, node driver.Node) (w weighing, err error) {
	var gaps []model.LabelGap
	var growing []string
	needs := m.Crush.LabelNeeds(m.OSDs)
	for _, u := range unitsOf(node) {
		osd := m.OSDs.ByUUID(u.uuid)
		if osd == nil || m.Crush.Parent(osd.ID) == "" {
			continue
		}
		// Package retire has the weight of an OSD that is leaving, and gives it back if the request is withdrawn.
		// One that is to be rebuilt serves like any other until its turn.
		action := spec.RetireActionFor(node.Name, u.uuid)
		if m.Records.Has(LeavingKey(osd.ID)) || (action != "" && action != v1alpha1.RetireRebuild) {
			continue
		}
		record, err := m.Records.OfOSD(u.uuid)
		if err != nil {
			return w, err
		}
		own := m.Crush.GapsOf(osd.ID, needs)
		o := weighedOSD{
			device: u.data, record: record, weight: m.Crush.Weight(osd.ID), up: osd.Up != 0, neverUp: neverUp(m.Records, osd),
			barred: len(own) > 0, evict: slices.ContainsFunc(own, func(g model.LabelGap) bool { return g.FitsWithout }),
		}
		change := o.decide()
		if change.before != record {
			w.before = append(w.before, store(u.uuid, change.before))
		}
		if change.weight != o.weight {
			w.edits = append(w.edits, Reweight(osd.ID, change.weight))
		}
		if change.after != change.before {
			w.after = append(w.after, store(u.uuid, change.after))
		}
		gaps = append(gaps, own...)
		if o.device.Growth.Pending() && !u.missing() {
			growing = append(growing, osd.Name()+" on "+o.device.Path)
		}
	}
	w.unfinished = explainGaps(node, gaps)
	if len(growing) > 0 {
		w.unfinished = errors.Join(w.unfinished,
			kit.Waiting("Expanding", "Waiting for %s to restart and take the enlarged disk's new space", kit.Names(growing)))
	}
	return w, nil
}

// ForgetRemoved drops the records of OSDs that have left the cluster.
func ForgetRemoved(ctx context.Context, ceph *client.Client) error {
	// The records are read first, since an OSD exists before its record does.
	all, recordErr := ceph.Records(ctx)
	osdmap, osdErr := ceph.OSDMap(ctx)
	if err := cmp.Or(recordErr, osdErr); err != nil {
		return err
	}
	var removals []client.Write
	for _, uuid := range all.Under(model.OSDRecords) {
		if osdmap.ByUUID(uuid) == nil {
			removals = append(removals, client.RemoveRecord(model.OSDRecords+uuid))
		}
	}
	return ceph.DoAll(ctx, removals...)
}

const reasonLabelMissing = "LabelMissing"

// explainGaps says which labels a node needs before its OSDs may have weight.
func explainGaps(node driver.Node, gaps []model.LabelGap) error {
	pools := map[string][]string{}
	for _, gap := range gaps {
		pools[gap.Domain] = append(pools[gap.Domain], gap.Pool)
	}
	var errs []error
	for _, domain := range slices.Sorted(maps.Keys(pools)) {
		names := kit.Names(slices.Compact(slices.Sorted(slices.Values(pools[domain]))))
		if labelOf(node, domain) != "" {
			errs = append(errs, kit.Stalled(reasonLabelMissing, "%s gets no data, because its host has been moved out of its %s "+
				"in the CRUSH map and these pools spread their copies by %[2]s: %s. Move it back with `osd crush move`",
				node.Name, domain, names))
		} else {
			errs = append(errs, kit.Stalled(reasonLabelMissing, "%s gets no data until it has the label %s, because these pools "+
				"spread their copies by %s: %s. Run: kubectl label node %[1]s %[2]s=NAME",
				node.Name, model.DomainLabels[domain], domain, names))
		}
	}
	return errors.Join(errs...)
}

// LostLabels says which nodes stay in a rack or a zone whose label has been taken off, if a pool depends on that.
func (m Maps) LostLabels(nodes []driver.Node) (notices []driver.Problem) {
	needs := m.Crush.LabelNeeds(m.OSDs)
	for _, domain := range slices.Sorted(maps.Keys(model.DomainLabels)) {
		if !slices.ContainsFunc(needs, func(need model.LabelGap) bool { return need.Domain == domain }) {
			continue
		}
		var kept []string
		for _, node := range nodes {
			// A node that has left Kubernetes has no labels, and no address.
			if labelOf(node, domain) != "" || node.Address == "" || len(node.Devices) == 0 {
				continue
			}
			if osd := m.OSDs.ByUUID(node.Devices[0].ID); osd != nil && m.Crush.Enclosing(osd.ID, domain) != "" {
				kept = append(kept, node.Name+" in "+m.Crush.Enclosing(osd.ID, domain))
			}
		}
		if len(kept) > 0 {
			message := fmt.Sprintf("Nodes without the label %s stay in their %s until they get another: %s",
				model.DomainLabels[domain], domain, kit.Names(kept))
			notices = append(notices, driver.Problem{Code: reasonLabelMissing, Message: message, Expected: true})
		}
	}
	return notices
}

func labelOf(node driver.Node, domain string) string {
	if domain == string(v1alpha1.DomainRack) {
		return node.Rack
	}
	return node.Zone
}
