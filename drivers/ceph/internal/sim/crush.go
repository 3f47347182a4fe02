package sim

import (
	"cmp"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/crush"
)

func (c *Cluster) crushCommands() command.Table {
	return command.Table{
		"osd crush dump":                   command.Shows(func() any { return c.crush.Dump(idsOf(c.osds.all())) }),
		"osd crush add":                    c.editsCrush("id weight args", func(a command.Args) error { return c.placeOSD(a, false) }),
		"osd crush create-or-move":         c.editsCrush("id weight args", func(a command.Args) error { return c.placeOSD(a, true) }),
		"osd crush move":                   c.editsCrush("name args", c.moveBucket),
		"osd crush rm":                     c.editsCrush("name", c.removeItem),
		"osd crush reweight":               c.editsCrush("name weight", c.reweight),
		"osd crush set-device-class":       c.editsCrush("class ids", c.setClass),
		"osd crush rm-device-class":        c.editsCrush("ids", c.forOSDs(func(o *osd) { delete(c.crush.Classes, o.id) })),
		"osd crush rule create-replicated": c.editsCrush("name root type", c.createReplicatedRule),
		"osd crush rule create-erasure":    c.editsCrush("name", c.createErasureRule),
		"osd getcrushmap":                  command.Shows(func() any { return c.crush.Encode() }),
		"osd setcrushmap":                  c.editsCrush("", c.crush.Decode),
	}
}

func (c *Cluster) editsCrush(needs string, run func(command.Args) error) command.Handler {
	return c.editsOSDs(needs, func(a command.Args) error {
		err := run(a)
		if err == nil {
			c.crush.Version, c.crush.Stale = c.crush.Version+1, true
		}
		return err
	})
}

func (c *Cluster) placeOSD(a command.Args, keepWeight bool) error {
	id := a.Number("id")
	weight, err := a.Float("weight")
	if err != nil {
		return err
	}
	if c.osds.numbered(id) == nil {
		return command.Refuse(syscall.ENOENT, "osd.%d does not exist. Create it before updating the crush map", id)
	}
	parent, location := c.crush.Parents[id], a.Pairs("args")
	if parent == nil || location[parent.Kind] != parent.Name {
		if err := c.crush.Link(id, location); err != nil {
			return err
		}
	}
	if parent == nil || !keepWeight {
		c.crush.Weights[id] = int(weight * crush.WeightUnit)
	}
	return nil
}

func (c *Cluster) moveBucket(a command.Args) error {
	b := c.crush.Bucket(a.Text("name"))
	if b == nil {
		return command.Refuse(syscall.ENOENT, "item %s does not exist", a.Text("name"))
	}
	return c.crush.Link(b.ID, a.Pairs("args"))
}

func (c *Cluster) removeItem(a command.Args) error {
	m, name := c.crush, a.Text("name")
	if o := c.osds.named(name); o != nil {
		m.RemoveDevice(o.id)
	}
	if m.Bucket(name) == nil {
		return nil
	}
	err := m.RemoveBucket(name)
	if err == nil {
		delete(c.osds.flags, name)
	}
	return err
}

func (c *Cluster) reweight(a command.Args) error {
	o := c.osds.named(a.Text("name"))
	if o == nil || c.crush.Parents[o.id] == nil {
		return command.Refuse(syscall.ENOENT, "device '%s' does not appear in the crush map", a.Text("name"))
	}
	weight, err := a.Float("weight")
	if err == nil {
		c.crush.Weights[o.id] = int(weight * crush.WeightUnit)
	}
	return err
}

func (c *Cluster) setClass(a command.Args) error {
	class := a.Text("class")
	for _, name := range a.List("ids") {
		if o := c.osds.named(name); o != nil && cmp.Or(c.crush.Classes[o.id], class) != class {
			return command.Refuse(syscall.EBUSY, "%s has already bound to class '%s', can not reset class to '%s'", o.name(), c.crush.Classes[o.id], class)
		}
	}
	return c.forOSDs(func(o *osd) { c.crush.Classes[o.id] = class })(a)
}

func (c *Cluster) createReplicatedRule(a command.Args) error {
	return c.crush.AddRule(crush.Rule{Name: a.Text("name"), Root: a.Text("root"), Domain: a.Text("type"), Class: a.Text("class")})
}

func (c *Cluster) createErasureRule(a command.Args) error {
	profile := c.osds.profiles[cmp.Or(a.Text("profile"), "default")]
	if profile == nil {
		return command.Refuse(syscall.EINVAL, "there is no erasure code profile %s", a.Text("profile"))
	}
	return c.crush.AddRule(crush.Rule{
		Name: a.Text("name"), Root: "default", Domain: cmp.Or(profile["crush-failure-domain"], "host"),
		Class: profile["crush-device-class"], Erasure: true, Tries: 100,
	})
}
