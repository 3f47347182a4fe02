package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/config"
	"keelson.dev/keelson/drivers/ceph/internal/sim/crush"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

type pool struct {
	id            int
	name          string
	size, minSize int
	// needed is how many copies or chunks it takes to read the data.
	needed       int
	profile      string
	rule         *crush.Rule
	pgs          int
	autoscale    string
	flags        []string
	options      command.Object
	quota        int64
	stored       int64
	applications map[string]map[string]string
	// creating is true until each of its placement groups has peered once.
	creating bool
	// groups has at most Options.Placements entries. Placement group n is like groups[n%len(groups)].
	groups []*group
}

func (c *Cluster) poolCommands() command.Table {
	return command.Table{
		"osd pool ls":                  command.Reads("", c.listPools),
		"osd pool create":              c.editsOSDs("pool", c.createPool),
		"osd pool delete":              c.editsOSDs("pool", c.deletePool),
		"osd pool set":                 c.editsPool("var val", c.setInPool),
		"osd pool set-quota":           c.editsPool("field val", c.setQuota),
		"osd pool application enable":  c.editsPool("app", c.enableApplication),
		"osd pool application set":     c.editsPool("app key value", c.editApplication),
		"osd pool application rm":      c.editsPool("app key", c.editApplication),
		"osd pool application get":     command.Reads("pool", c.getApplication),
		"osd erasure-code-profile set": c.editsOSDs("name", c.setProfile),
	}
}

func (m *osdMap) pool(name string) *pool {
	return lists.Find(m.pools, func(p *pool) bool { return p.name == name })
}

func noPool(name string) error { return command.Refuse(syscall.ENOENT, "unrecognized pool '%s'", name) }

func (c *Cluster) editsPool(needs string, run func(*pool, command.Args) error) command.Handler {
	return c.editsOSDs("pool "+needs, func(a command.Args) error {
		if p := c.osds.pool(a.Text("pool")); p != nil {
			return run(p, a)
		}
		return noPool(a.Text("pool"))
	})
}

func (c *Cluster) listPools(a command.Args) (any, error) {
	if a.Text("detail") != "" {
		return c.dumpPools(), nil
	}
	return lists.Map(c.osds.pools, func(p *pool) string { return p.name }), nil
}

func (c *Cluster) createPool(a command.Args) error {
	p := &pool{
		name: a.Text("pool"), size: cmp.Or(a.Number("size"), 3), needed: 1, pgs: cmp.Or(a.Number("pg_num"), 1), autoscale: "on",
		rule:  c.crush.Rule(cmp.Or(a.Text("rule"), "replicated_rule")),
		flags: []string{"hashpspool"}, options: command.Object{}, applications: map[string]map[string]string{},
	}
	p.minSize = p.size - p.size/2
	erasure, profile := a.Text("pool_type") == "erasure", c.osds.profiles[cmp.Or(a.Text("erasure_code_profile"), "default")]
	if erasure {
		// A profile that cannot be read gives no chunks, and is refused below.
		data, _ := strconv.Atoi(profile["k"])
		coding, _ := strconv.Atoi(profile["m"])
		p.needed, p.size, p.minSize = data, data+coding, data+min(1, coding-1)
		p.profile = cmp.Or(a.Text("erasure_code_profile"), "default")
	}
	switch have := c.osds.pool(p.name); {
	case strings.HasPrefix(p.name, ".") && !a.Flag("yes_i_really_mean_it"):
		// Ceph says that such names are not allowed, but gives no error.
		return nil
	case have != nil && have.rule.Erasure != erasure:
		return command.Refuse(syscall.EINVAL, "pool '%s' cannot change to type %s", p.name, a.Text("pool_type"))
	case have != nil:
		return nil
	case p.rule == nil:
		return command.Refuse(syscall.ENOENT, "specified rule %s doesn't exist", a.Text("rule"))
	case p.needed == 0 || p.rule.Erasure != erasure:
		return command.Refuse(syscall.EINVAL, "the rule or the profile does not suit the type of pool")
	}
	if err := c.checkGroupLimit(p, p.pgs, p.size); err != nil {
		return err
	}
	for _, option := range []string{"pg_num_min", "pg_num_max"} {
		if a.Number(option) > 0 {
			p.options[option] = a.Number(option)
		}
	}
	c.osds.lastPool++
	p.id, p.creating, c.osds.pools = c.osds.lastPool, true, append(c.osds.pools, p)
	c.split(p)
	return nil
}

func (c *Cluster) checkGroupLimit(p *pool, pgs, size int) error {
	copies := pgs * size
	for _, other := range c.osds.pools {
		if other != p && other.rule.Class == p.rule.Class {
			copies += other.pgs * other.size
		}
	}
	osds := lists.Count(c.osds.all(), func(o *osd) bool { return o.in && c.crush.InClass(o.id, p.rule.Class) })
	if perOSD := copies / max(osds, 3); perOSD > config.MostCopiesPerOSD {
		return command.Refuse(syscall.ERANGE, "pg_num %d size %d for this pool would result in %d cumulative PGs per OSD, which exceeds the mon_max_pg_per_osd value of %d",
			pgs, size, perOSD, config.MostCopiesPerOSD)
	}
	return nil
}

func (c *Cluster) deletePool(a command.Args) error {
	p := c.osds.pool(a.Text("pool"))
	switch {
	case p == nil:
		return nil
	case a.Text("pool2") != p.name || !a.Flag("yes_i_really_really_mean_it"):
		return command.Refuse(syscall.EPERM, "WARNING: this will *PERMANENTLY DESTROY* all data stored in pool %s", p.name)
	case c.files.Uses(p.id):
		return command.Refuse(syscall.EBUSY, "pool '%s' is in use by CephFS", p.name)
	case c.config.Get("mon", "mon_allow_pool_delete") != "true":
		return command.Refuse(syscall.EPERM, "pool deletion is disabled; you must first set the mon_allow_pool_delete config option to true before you can destroy a pool")
	}
	c.osds.pools = slices.DeleteFunc(c.osds.pools, func(other *pool) bool { return other == p })
	return nil
}

func (c *Cluster) setInPool(p *pool, a command.Args) error {
	name, value := a.Text("var"), a.Text("val")
	if number, err := strconv.Atoi(value); err == nil {
		return c.setNumber(p, name, number, a.Flag("yes_i_really_mean_it"))
	}
	switch r := c.crush.Rule(value); {
	case name == "crush_rule" && r == nil:
		return command.Refuse(syscall.ENOENT, "crush rule %s does not exist", value)
	case name == "crush_rule" && r.Erasure == p.rule.Erasure:
		p.rule, c.crush.Stale = r, true
	case name == "allow_ec_overwrites" && p.rule.Erasure && value == "true":
		p.flags = []string{"hashpspool", "ec_overwrites"}
	case name == "pg_autoscale_mode":
		p.autoscale = value
	case name == "compression_mode" || name == "compression_algorithm":
		p.options[name] = value
	default:
		return command.Refuse(syscall.EINVAL, "cannot set %s to %s", name, value)
	}
	return nil
}

func (c *Cluster) setNumber(p *pool, name string, n int, sure bool) error {
	switch {
	case name == "size":
		return c.resize(p, n, sure)
	case name == "min_size" && n >= p.needed && n <= p.size:
		p.minSize = n
	case name == "pg_num" && n > 0:
		if err := c.checkGroupLimit(p, n, p.size); err != nil && n > p.pgs {
			return err
		}
		p.pgs = n
		c.split(p)
	case name == "pg_num_min" && n <= p.pgs, name == "pg_num_max" && n >= p.pgs:
		p.options[name] = n
	default:
		return command.Refuse(syscall.EINVAL, "cannot set %s to %d", name, n)
	}
	return nil
}

func (c *Cluster) resize(p *pool, size int, sure bool) error {
	switch {
	case p.rule.Erasure:
		return command.Refuse(syscall.ENOTSUP, "can not change the size of an erasure-coded pool")
	case size < 1 || size > 10:
		return command.Refuse(syscall.EINVAL, "pool size must be between 1 and 10")
	case size == 1 && !sure:
		return command.Refuse(syscall.EPERM, "WARNING: setting pool size 1 could lead to data loss without recovery")
	}
	if err := c.checkGroupLimit(p, p.pgs, size); err != nil && size > p.size {
		return err
	}
	p.size, p.minSize, c.crush.Stale = size, size-size/2, true
	return nil
}

func (c *Cluster) setQuota(p *pool, a command.Args) error {
	bytes, err := strconv.ParseInt(a.Text("val"), 10, 64)
	if err != nil || a.Text("field") != "max_bytes" {
		return command.Refuse(syscall.EINVAL, "cannot set %s to %s", a.Text("field"), a.Text("val"))
	}
	p.quota = bytes
	return nil
}

func (c *Cluster) enableApplication(p *pool, a command.Args) error {
	switch app := a.Text("app"); {
	case p.applications[app] != nil:
	case len(p.applications) > 0 && !a.Flag("yes_i_really_mean_it"):
		return command.Refuse(syscall.EPERM, "Are you SURE? Pool '%s' already has an enabled application; pass --yes-i-really-mean-it to proceed anyway", p.name)
	default:
		p.applications[app] = map[string]string{}
	}
	return nil
}

// editApplication sets a key, or removes it if there is no value.
func (c *Cluster) editApplication(p *pool, a command.Args) error {
	const mostKeys, longest = 64, 128
	metadata, key, value := p.applications[a.Text("app")], a.Text("key"), a.Text("value")
	switch _, has := metadata[key]; {
	case metadata == nil:
		return command.Refuse(syscall.ENOENT, "application '%s' is not enabled on pool '%s'", a.Text("app"), p.name)
	case !a.Has("value"):
		delete(metadata, key)
	case key == "all" || value == "all" || len(key) > longest || len(value) > longest || (!has && len(metadata) >= mostKeys):
		return command.Refuse(syscall.EINVAL, "the key or the value is 'all' or too long, or there are too many keys")
	default:
		metadata[key] = value
	}
	return nil
}

func (c *Cluster) getApplication(a command.Args) (any, error) {
	p := c.osds.pool(a.Text("pool"))
	if p == nil {
		return nil, noPool(a.Text("pool"))
	}
	metadata := p.applications[a.Text("app")]
	switch value, has := metadata[a.Text("key")]; {
	case !a.Has("app"):
		return p.applications, nil
	case metadata != nil && !a.Has("key"):
		return metadata, nil
	case has:
		return []byte(value + "\n"), nil
	}
	return nil, command.Refuse(syscall.ENOENT, "pool '%s' has no such application or key", p.name)
}

func (c *Cluster) setProfile(a command.Args) error {
	name, profile := a.Text("name"), a.Pairs("profile")
	if have := c.osds.profiles[name]; have != nil && !maps.Equal(have, profile) && !a.Flag("force") {
		return command.Refuse(syscall.EPERM, "will not override erasure code profile %s because the existing profile is different", name)
	}
	c.osds.profiles[name] = profile
	return nil
}

// Fill sets how many bytes clients have stored in a pool. It reports whether there is such a pool.
func (c *Cluster) Fill(pool string, bytes int64) bool {
	defer c.change()()
	p := c.osds.pool(pool)
	if p != nil {
		p.stored = bytes
		c.osds.epoch++
	}
	return p != nil
}

// fullness returns the flags that follow from a pool's quota and from the fullest OSD that it uses.
func (c *Cluster) fullness(p *pool, use map[*osd]usage) []string {
	fullest := 0.0
	for _, g := range p.groups {
		for _, o := range g.up {
			fullest = max(fullest, use[o].ratio())
		}
	}
	m, overQuota := &c.osds, p.quota > 0 && p.stored >= p.quota
	return wordsOf(word{"full", overQuota || fullest >= m.full}, word{"full_quota", overQuota},
		word{"nearfull", fullest >= m.nearFull && fullest < m.backfillFull},
		word{"backfillfull", fullest >= m.backfillFull && fullest < m.full})
}

func (c *Cluster) dumpPools() []command.Object {
	use := c.usage()
	return lists.Map(c.osds.pools, func(p *pool) command.Object {
		flags := slices.Concat(p.flags, c.fullness(p, use), wordsOf(word{"creating", p.creating}))
		return c.padded(command.Object{
			"pool": p.id, "pool_name": p.name, "flags_names": strings.Join(flags, ","), "erasure_code_profile": p.profile,
			"type": 1 + 2*command.Bit(p.rule.Erasure), "size": p.size, "min_size": p.minSize, "crush_rule": p.rule.ID,
			"pg_num": p.pgs, "pg_num_target": p.pgs, "pg_autoscale_mode": p.autoscale,
			"quota_max_bytes": p.quota, "options": p.options, "application_metadata": p.applications,
		})
	})
}
