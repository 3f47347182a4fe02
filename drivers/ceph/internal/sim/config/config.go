// Package config simulates the monitors' stores of settings and of records.
package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/managers"
)

// MostCopiesPerOSD is the setting mon_max_pg_per_osd.
const MostCopiesPerOSD = 250

// Store holds the settings, and the records of config-key.
type Store struct {
	managers *managers.Map
	settings []setting
	records  map[string]string
}

// New returns an empty store.
func New(m *managers.Map) *Store { return &Store{managers: m, records: map[string]string{}} }

type setting struct{ section, name, value string }

// option is one of the few of Ceph's options that the simulation knows. Only the first two have an effect.
type option struct {
	// standard is the default, and has the option's type.
	standard any
	services []string
	// live is false if a daemon reads it only when it starts.
	live bool
}

var options = map[string]option{
	"mon_allow_pool_delete":          {false, []string{"mon"}, true},
	"mon_osd_down_out_subtree_limit": {"rack", []string{"mon"}, true},
	"mon_max_pg_per_osd":             {MostCopiesPerOSD, []string{"mgr", "mon"}, true},
	"osd_max_backfills":              {1, []string{"osd"}, true},
	"osd_op_num_shards":              {0, []string{"osd"}, false},
	"mgr/crash/warn_recent_interval": {1209600, nil, true},
	"mgr/prometheus/server_port":     {9283, nil, true},
}

func (c *Store) Commands() command.Table {
	return command.Table{
		"config dump": command.Shows(func() any {
			return lists.Map(c.settings, func(s setting) command.Object {
				return command.Object{"section": s.section, "name": s.name, "value": s.value, "mask": ""}
			})
		}),
		"config help":     command.Reads("key", c.describeOption),
		"config set":      command.Writes("who name value", c.set),
		"config rm":       command.Writes("who name", func(a command.Args) error { c.unset(a); return nil }),
		"config-key dump": command.Reads("", c.dumpRecords),
		"config-key get":  command.Reads("key", c.getRecord),
		"config-key set":  command.Writes("key", c.setRecord),
		"config-key rm":   command.Writes("key", func(a command.Args) error { delete(c.records, a.Text("key")); return nil }),
	}
}

// Get returns what has been set for a section, or else for all.
func (c *Store) Get(section, name string) (value string) {
	for _, from := range []string{"global", section} {
		if i := slices.IndexFunc(c.settings, func(s setting) bool { return s.section == from && s.name == name }); i >= 0 {
			value = c.settings[i].value
		}
	}
	return value
}

func (c *Store) describeOption(a command.Args) (any, error) {
	o, known := options[a.Text("key")]
	if !known {
		return nil, command.Refuse(syscall.ENOENT, "unrecognized key '%s'", a.Text("key"))
	}
	return command.Object{"name": a.Text("key"), "default": o.standard, "daemon_default": "", "services": append([]string{}, o.services...), "can_update_at_runtime": o.live}, nil
}

func (c *Store) set(a command.Args) error {
	name, value := a.Text("name"), a.Text("value")
	o, known := options[name]
	var err error
	switch o.standard.(type) {
	case bool:
		_, err = strconv.ParseBool(value)
	case int:
		_, err = strconv.Atoi(value)
	}
	// The monitors learn the options of modules from a manager.
	known = known && (c.managers.Active != nil || !strings.HasPrefix(name, "mgr/"))
	switch {
	case a.Flag("force"):
	case !known:
		return command.Refuse(syscall.EINVAL, "unrecognized config option '%s'", name)
	case err != nil:
		return command.Refuse(syscall.EINVAL, "error parsing value: %s", value)
	}
	c.unset(a)
	c.settings = append(c.settings, setting{a.Text("who"), name, value})
	return nil
}

func (c *Store) unset(a command.Args) {
	c.settings = slices.DeleteFunc(c.settings, func(s setting) bool { return s.section == a.Text("who") && s.name == a.Text("name") })
}

func (c *Store) dumpRecords(a command.Args) (any, error) {
	found := maps.Clone(c.records)
	maps.DeleteFunc(found, func(key, _ string) bool { return !strings.HasPrefix(key, a.Text("key")) })
	return found, nil
}

func (c *Store) getRecord(a command.Args) (any, error) {
	value, found := c.records[a.Text("key")]
	if !found {
		return nil, command.Refuse(syscall.ENOENT, "error obtaining '%s': (2) No such file or directory", a.Text("key"))
	}
	return []byte(value), nil
}

func (c *Store) setRecord(a command.Args) error {
	const largest = 64 << 10
	value := a.Text("val")
	if !a.Has("val") {
		value = string(a.Input)
	}
	if len(value) > largest {
		return command.Refuse(syscall.EFBIG, "error: entry size limited to %d bytes. Use 'mon config key max entry size' to manually adjust", largest)
	}
	c.records[a.Text("key")] = value
	return nil
}
