//go:build apiserver

package scale_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// unread stands for the fields of an OSD and of a pool that the driver does not read, at their real length.
var unread = strings.Repeat(`"addrs":{"addrvec":[{"type":"v2","addr":"10.200.0.11:6800","nonce":2007594713}]},`, 14)

// list writes a JSON array.
func list(count int, item func(i int) string) string {
	var items []string
	for i := range count {
		items = append(items, item(i))
	}
	return "[" + strings.Join(items, ",") + "]"
}

func encoded[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func (m *monitors) isUp(o *osd) int {
	if o.upFrom == 0 || (m.hung != "" && o.host == m.hung) {
		return 0
	}
	return 1
}

func (p *pool) state() string {
	if time.Since(p.made) < peeringTakes {
		return "creating+peering"
	}
	return "active+clean"
}

// read returns nil for a command that is not a read.
func (m *monitors) read(c link.Command) []byte {
	managed, standbys := m.started["mgr.a"], 0
	if m.started["mgr.b"] {
		standbys = 1
	}
	switch c.Prefix {
	case "osd dump", "osd crush dump":
		if m.dumps[c.Prefix] == nil {
			m.dumps[c.Prefix] = map[string]func() []byte{"osd dump": m.osdMap, "osd crush dump": m.crushMap}[c.Prefix]()
		}
		return m.dumps[c.Prefix]
	case "osd stat":
		return fmt.Appendf(nil, `{"epoch":%d}`, m.epoch)
	case "mon dump":
		return []byte(`{"mons":[{"rank":0,"name":"a"},{"rank":1,"name":"b"},{"rank":2,"name":"c"}],"quorum":[0,1,2]}`)
	case "mgr stat":
		return fmt.Appendf(nil, `{"available":%t,"active_name":"a","num_standby":%d}`, managed, standbys)
	case "status":
		up := 0
		for _, o := range m.osds {
			up += m.isUp(o)
		}
		states := list(len(m.pools), func(i int) string { return `{"state_name":"` + m.pools[i].state() + `"}` })
		return fmt.Appendf(nil, `{"health":{"status":"HEALTH_OK"},"quorum":[0,1,2],"osdmap":{"num_osds":%d,"num_up_osds":%d},"pgmap":{"pgs_by_state":%s,"bytes_total":%d},"mgrmap":{"available":%t,"num_standbys":%d}}`,
			len(m.osds), up, states, len(m.osds)<<40, managed, standbys)
	case "health", "versions", "fs volume ls", "osd ok-to-stop":
		return []byte("{}")
	case "df":
		return fmt.Appendf(nil, `{"pools":%s}`, list(len(m.pools), func(i int) string {
			return fmt.Sprintf(`{"name":%q,"stats":{"max_avail":%d}}`, m.pools[i].name, len(m.osds)<<38)
		}))
	case "osd df":
		return fmt.Appendf(nil, `{"nodes":%s}`, list(len(m.osds), func(i int) string { return fmt.Sprintf(`{"id":%d,"kb":1073741824,"kb_used":1024}`, i) }))
	case "pg dump":
		out := []byte(`{"pg_stats":[`)
		for i, p := range m.pools {
			rest := `","state":"` + p.state() + `","up":[101,202,303],"acting":[101,202,303],"up_primary":101,"acting_primary":101},`
			for group := range p.groups {
				out = append(fmt.Appendf(out, `{"pgid":"%d.%x`, i+1, group), rest...)
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), "]}"...)
	case "config-key dump":
		return encoded(m.records)
	case "config dump":
		return encoded(m.settings)
	case "auth get":
		return encoded([]cephx.Entry{m.keys[c.Entity]})
	case "auth ls":
		return fmt.Appendf(nil, `{"auth_dump":%s}`, encoded(slices.SortedFunc(maps.Values(m.keys), func(a, b cephx.Entry) int { return cmp.Compare(a.Entity, b.Entity) })))
	}
	return nil
}

func (m *monitors) osdMap() []byte {
	return fmt.Appendf(nil, `{"full_ratio":0.95,"nearfull_ratio":0.85,"osds":%s,"pools":%s}`,
		list(len(m.osds), func(i int) string {
			return fmt.Sprintf(`{%s"osd":%d,"uuid":%q,"up":%d,"in":1,"up_from":%d,"state":["exists"]}`, unread, i, m.osds[i].uuid, m.isUp(m.osds[i]), m.osds[i].upFrom)
		}),
		list(len(m.pools), func(i int) string {
			p := m.pools[i]
			return fmt.Sprintf(`{%s"pool":%d,"pool_name":%q,"size":3,"min_size":2,"crush_rule":%d,"pg_num":%d,"application_metadata":{%q:{}}}`, unread, i+1, p.name, p.rule, p.groups, p.application)
		}))
}

func (m *monitors) crushMap() []byte {
	held := map[string][]int{}
	for id, o := range m.osds {
		held[o.host] = append(held[o.host], id)
	}
	item := func(id int) string {
		weight := 1.0
		if id >= 0 {
			weight = m.osds[id].weight
		}
		return fmt.Sprintf(`{"id":%d,"weight":%d,"pos":0}`, id, int(weight*65536))
	}
	// Each host has a shadow, for the class of its disks.
	buckets := list(2*len(m.hosts)+1, func(i int) string {
		if i == 0 {
			return `{"id":-1,"name":"default","type_name":"root","items":` + list(len(m.hosts), func(i int) string { return item(-2 - 2*i) }) + "}"
		}
		host := m.hosts[(i-1)/2]
		return fmt.Sprintf(`{"id":%d,"name":%q,"type_name":"host","items":%s}`, -1-i, host+[]string{"~ssd", ""}[i%2], list(len(held[host]), func(i int) string { return item(held[host][i]) }))
	})
	return fmt.Appendf(nil, `{"tunables":{"choose_total_tries":50},"devices":%s,"buckets":%s,"rules":%s}`,
		list(len(m.osds), func(i int) string { return fmt.Sprintf(`{"id":%[1]d,"name":"osd.%[1]d","class":"ssd"}`, i) }), buckets,
		list(len(m.rules), func(i int) string {
			return fmt.Sprintf(`{"rule_id":%d,"rule_name":%q,"steps":[{"item_name":"default"},{"type":%q}]}`, i, m.rules[i], strings.TrimPrefix(m.rules[i], "keelson_"))
		}))
}
