package glusterfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
	"keelson.dev/keelson/kit"
)

// Plan implements driver.System. It lets nodes into the trusted pool, and out of it.
func (s *system) Plan(ctx context.Context, c *driver.Cluster, survey driver.Survey) (plan driver.Plan, err error) {
	v, err := s.view(ctx, c)
	if err != nil {
		return plan, err
	}
	errs := []error{s.migrate(ctx, v, survey.Nodes)}
	if v.lead != nil {
		errs = append(errs, s.changePool(ctx, v))
	} else if !slices.ContainsFunc(v.Members, func(m member) bool { return m.Joined }) {
		// Any node is a pool of one. If the state was adopted from before it was formed, the real one comes first.
		first := slices.IndexFunc(v.Members, func(m member) bool { return v.states[m.Node] != nil && len(v.states[m.Node].Peers) > 0 })
		if first < 0 {
			first = slices.IndexFunc(v.Members, func(m member) bool { return v.states[m.Node] != nil })
		}
		if first >= 0 {
			v.Members[first].Joined = true
		}
	}
	for _, node := range survey.Nodes {
		errs = append(errs, v.note(node))
	}
	for _, m := range v.Members {
		plan.Nodes = append(plan.Nodes, m.Node)
	}
	plan.Notices = growthNotices(survey.Nodes)
	plan.State, err = json.Marshal(v.state)
	return plan, errors.Join(append(errs, err)...)
}

// growthNotices explains why the nodes' disks add up to more than the cluster's capacity.
func growthNotices(nodes []driver.Node) []string {
	var enlarged []string
	for _, node := range nodes {
		for _, d := range node.Devices {
			if d.Growth.Pending() {
				enlarged = append(enlarged, d.Name()+" on "+node.Name)
			}
		}
	}
	if len(enlarged) == 0 {
		return nil
	}
	return []string{"The new space on " + kit.Names(enlarged) + " is not in use yet. The node's glusterd takes it as it restarts, which it " +
		"does once every volume can spare it. If this stays after the restart, that pod's log says why; mend that and delete the pod"}
}

// note records what Kubernetes says of a node. A device stays listed when it vanishes, since bricks may name it.
func (v *view) note(node driver.Node) error {
	m := v.member(node.Name)
	if m == nil {
		if len(node.Devices) == 0 || node.Address == "" || v.spec.RetiresNode(node.Name) {
			return nil
		}
		v.Members = append(v.Members, member{Node: node.Name, Address: node.Address})
		m = v.member(node.Name)
	}
	m.Zone, m.Rack = node.Zone, node.Rack
	for _, d := range node.Devices {
		now := device{ID: d.ID, Size: d.Size.Value(), Class: string(estimate.ClassOf(node.ClassOf(d.ID), d.Rotational))}
		if i := slices.IndexFunc(m.Devices, func(have device) bool { return have.ID == d.ID }); i >= 0 {
			m.Devices[i] = now
		} else if v.spec.RetireActionFor(node.Name, d.ID) == "" {
			m.Devices = append(m.Devices, now)
		}
	}
	if node.Address != "" && node.Address != m.Address && !v.spec.RetiresNode(node.Name) {
		return kit.Stalled("AddressChanged", "Gluster knows %s by the address %s, and it now has %s. Give it the old one back, or remove it with `keelson node remove`", node.Name, m.Address, node.Address)
	}
	return nil
}

// holdsBrick also counts the volumes that Keelson did not make.
func (v *view) holdsBrick(prefix string) bool {
	return slices.ContainsFunc(v.states[v.lead.Node].Volumes, func(vol glusterd.Volume) bool {
		return slices.ContainsFunc(vol.Bricks, func(brick string) bool { return strings.HasPrefix(brick, prefix) })
	})
}

func (s *system) changePool(ctx context.Context, v *view) error {
	var errs []error
	var left []string
	for i := range v.Members {
		m := &v.Members[i]
		m.Devices = slices.DeleteFunc(m.Devices, func(d device) bool {
			return v.spec.RetireActionFor(m.Node, d.ID) != "" && !v.holdsBrick(place{member: m, device: d}.brick(""))
		})
		leaves := v.spec.RetiresNode(m.Node) && !v.holdsBrick(m.Address+":")
		switch peer := v.peer(m); {
		case m == v.lead && leaves:
			errs = append(errs, kit.Stalled(driver.ReasonRetireRefused, "%s is the only node of the pool that answers. Add another first", m.Node))
		case m == v.lead:
		case leaves && peer == nil:
			left = append(left, m.Node)
		case leaves:
			errs = append(errs, cmp.Or(s.run(ctx, v, "peer detach "+m.Address+" force"), kit.Waiting("Retiring", "%s is leaving the trusted pool", m.Node)))
		case peer != nil:
			m.Joined = m.Joined || peer.State == inPool
		case v.states[m.Node] != nil:
			errs = append(errs, cmp.Or(s.run(ctx, v, "peer probe "+m.Address), kit.Waiting("Joining", "%s is joining the trusted pool", m.Node)))
		}
	}
	v.Members = slices.DeleteFunc(slices.Clone(v.Members), func(m member) bool { return slices.Contains(left, m.Node) })
	return errors.Join(errs...)
}

// Join implements driver.System.
func (s *system) Join(ctx context.Context, c *driver.Cluster, node driver.Node) error {
	if len(node.Devices) == 0 {
		return nil
	}
	v, err := s.pool(ctx, c)
	if err != nil {
		return err
	}
	m := v.member(node.Name)
	if m == nil || !v.serves(m) {
		if m != nil && v.peer(m) != nil && v.peer(m).State == "Peer Rejected" {
			return kit.Stalled("PeerRejected", "Gluster's other nodes reject %s, whose state differs from theirs. Replace it with `keelson node remove`", node.Name)
		}
		return kit.Waiting("DaemonsStarting", "Waiting for glusterd to come up and join the trusted pool")
	}
	for _, d := range node.Devices {
		switch state, mounted := v.states[node.Name].Devices[d.ID]; {
		case d.Missing:
		case !mounted:
			return kit.Waiting("DaemonsStarting", "Waiting for glusterd to take in %s", d.Path)
		case state.Error != "":
			return kit.Stalled("DeviceUnusable", "%s cannot be used: %s. Mend it and delete the pod, or run `keelson disk replace %s`", d.Path, state.Error, d.ID)
		}
	}
	return nil
}

// mayStop lets each volume do without one copy at a time, once the others are up and current.
func (s *system) mayStop(ctx context.Context, c *driver.Cluster, daemons []driver.Workload) error {
	v, err := s.pool(ctx, c)
	if err != nil {
		return err
	}
	for _, vol := range v.volumes() {
		stopping := slices.DeleteFunc(slices.Clone(vol.bricks), func(b brick) bool {
			return !slices.ContainsFunc(daemons, func(w driver.Workload) bool { return w.Node == b.Node })
		})
		switch {
		case !slices.ContainsFunc(stopping, func(b brick) bool { return b.Uptime > 0 }):
		case slices.ContainsFunc(stopping, func(b brick) bool { return b.Node != stopping[0].Node }):
			return kit.Waiting("UnsafeToStop", "%s would lose %d of its %d copies", vol.Name, len(stopping), len(vol.bricks))
		case vol.whole() != nil:
			return vol.whole()
		}
	}
	return nil
}

// MayRestart implements driver.System.
func (s *system) MayRestart(ctx context.Context, c *driver.Cluster, daemon driver.Workload, stopping []driver.Workload) error {
	if len(stopping) > 0 {
		return kit.Waiting("Restarting", "%s has to serve again first", stopping[0])
	}
	if c.Spec.Upgrade.Paused && daemon.Image != c.Spec.Image {
		return kit.Waiting("UpgradePaused", "spec.upgrade.paused is set")
	}
	return s.mayStop(ctx, c, []driver.Workload{daemon})
}

// NeedsGuard implements driver.Drainer.
func (s *system) NeedsGuard(ctx context.Context, c *driver.Cluster) (bool, error) {
	v, err := s.pool(ctx, c)
	return err == nil && slices.ContainsFunc(v.volumes(), func(vol volume) bool { return len(vol.bricks) > 1 }), err
}

// MayDrain implements driver.Drainer.
func (s *system) MayDrain(ctx context.Context, c *driver.Cluster, daemons []driver.Workload) error {
	return s.mayStop(ctx, c, daemons)
}

// Draining implements driver.Drainer. Gluster moves nothing by itself, so there is nothing to hold back.
func (*system) Draining(context.Context, *driver.Cluster, driver.Node, bool) error { return nil }
