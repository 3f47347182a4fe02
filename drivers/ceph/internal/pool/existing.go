package pool

import (
	"maps"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Existing returns the Spec of an object that stands for pools which Keelson did not make. The two may be the same.
// Nothing in this package changes or erases them.
func Existing(owner Owner, data, meta string) Spec {
	return Spec{
		{name: data, existing: true, application: applications[owner.Kind], mark: mark{owner, roleData}},
		{name: meta, existing: true, application: applications[owner.Kind], mark: mark{owner, roleMeta}},
	}
}

func (s Spec) isExisting() bool { return s[0].existing }

func (o ownership) locateExisting(spec Spec) ([]target, error) {
	targets := slices.Clone(spec)
	for i, t := range targets {
		targets[i].pool = o.osdmap.Pool(t.name)
		if err := o.checkExisting(targets[i]); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// checkExisting refuses a pool that is missing, is another object's, or cannot hold what the owner would put there.
func (o ownership) checkExisting(t target) error {
	const unsuitable = "PoolUnsuitable"
	if t.pool == nil {
		return kit.Stalled("NotFound", "Ceph has no pool %s. Make it there, or apply this %s anew with another name in spec.existing",
			t.name, t.mark.Kind)
	}
	_, inUseAsAsked := t.pool.Applications[t.application]
	coded := o.osdmap.Erasure(t.pool) != nil
	switch m, _ := markOn(t.pool); {
	case m != (mark{}) && !o.guest:
		return kit.Stalled("NameTaken", "Keelson made the pool %s, for the %s %s. Apply that object, without spec.existing",
			t.name, m.Kind, m.Name)
	case t.mark.Kind != driver.KindPool:
		return nil
	case len(t.pool.Applications) > 0 && !inUseAsAsked:
		return kit.Stalled(unsuitable, "The pool %s is for %s, and not for block volumes", t.name, usesOf(t.pool))
	case coded && t.mark.role == roleMeta:
		return kit.Stalled(unsuitable, "The pool %s is erasure-coded, and cannot hold the images' headers. "+
			"Apply this Pool anew with a replicated pool in spec.existingMetadataPool", t.name)
	case coded && !t.pool.HasFlag("ec_overwrites"):
		return kit.Stalled(unsuitable, "Block volumes need: ceph osd pool set %s allow_ec_overwrites true", t.name)
	}
	return nil
}

func usesOf(pool *model.Pool) string { return kit.Names(slices.Sorted(maps.Keys(pool.Applications))) }
