//go:build apiserver

package scale_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// The simulated Ceph's latencies are the lab's, with Ceph's default timers.
const (
	readTakes = 2 * time.Millisecond
	// A write waits for the monitors' next commit. They commit once a second, or soon after a quiet second.
	commitEvery, commitSoonest = time.Second, 50 * time.Millisecond
	bootTakes                  = 4 * time.Second
	peeringTakes               = 3 * time.Second
)

// monitors is a simulated Ceph: what its monitors and its manager know.
type monitors struct {
	mu       sync.Mutex
	epoch    int
	commit   time.Time
	started  map[string]bool
	osds     []*osd
	hosts    []string
	pools    []*pool
	rules    []string
	keys     map[string]cephx.Entry
	records  map[string]string
	settings []setting
	// hung is the node that does not answer.
	hung string
	// dumps holds the answers that follow from the epoch.
	dumps map[string][]byte
	// writes counts the commands that changed something, and unknown lists those that are not simulated.
	writes  int
	unknown []string
}

type osd struct {
	uuid, host string
	upFrom     int
	weight     float64
}

type pool struct {
	name, application string
	groups, rule      int
	made              time.Time
}

type setting struct{ Section, Name, Value string }

func newMonitors() *monitors {
	return &monitors{started: map[string]bool{}, keys: map[string]cephx.Entry{}, records: map[string]string{}, dumps: map[string][]byte{}}
}

// request carries a command from the operator's process. A refusal's error number comes back in the header errno.
type request struct {
	link.Command
	Input []byte `json:"input"`
}

const errno = "Errno"

func (m *monitors) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c request
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(readTakes)
	out, code := m.answer(c)
	w.Header().Set(errno, strconv.Itoa(int(code)))
	w.Header().Set("Content-Length", strconv.Itoa(len(out)))
	_, _ = w.Write(out)
}

func (m *monitors) answer(c request) ([]byte, syscall.Errno) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sleepUntil := func(t time.Time) {
		m.mu.Unlock()
		time.Sleep(time.Until(t))
		m.mu.Lock()
	}
	switch {
	case !m.started["mon.a"] || !m.started["mon.b"] || !m.started["mon.c"]:
		return nil, syscall.ENOTCONN
	case c.Prefix == "auth get" && m.keys[c.Entity].Key == "":
		return nil, syscall.ENOENT
	case c.Prefix == "osd ok-to-stop" && m.hung != "":
		// Copies are behind everywhere.
		return []byte(`{"num_not_ok_pgs":1}`), syscall.EBUSY
	}
	if out := m.read(c.Command); out != nil {
		return out, 0
	}
	if now := time.Now(); now.After(m.commit) {
		m.commit = now.Add(max(time.Until(m.commit.Add(commitEvery)), commitSoonest))
	}
	sleepUntil(m.commit)
	if !m.write(c) {
		m.unknown = append(m.unknown, c.Prefix)
		return nil, syscall.EINVAL
	}
	if m.writes++; strings.HasPrefix(c.Prefix, "osd ") {
		m.newEpoch()
	}
	return m.read(link.Command{Prefix: "auth get", Entity: c.Entity}), 0
}

func (m *monitors) newEpoch() {
	m.epoch++
	clear(m.dumps)
}

func (m *monitors) pool(name string) *pool {
	return m.pools[slices.IndexFunc(m.pools, func(p *pool) bool { return p.name == name })]
}

func (m *monitors) write(c request) (known bool) {
	switch c.Prefix {
	case "config-key set":
		m.records[c.Key] = c.Val
	case "config-key rm":
		delete(m.records, c.Key)
	case "osd crush reweight":
		id, _ := strconv.Atoi(strings.TrimPrefix(c.Name, "osd."))
		m.osds[id].weight = float64(*c.Weight)
	case "config set":
		m.settings = append(m.settings, setting{c.Who, c.Name, *c.Value})
	case "mgr module enable":
	case "auth get-or-create":
		caps := map[string]string{}
		for pair := range slices.Chunk(c.Caps, 2) {
			caps[pair[0]] = pair[1]
		}
		m.addKey(c.Entity, cephx.Caps{MDS: caps["mds"], Mgr: caps["mgr"], Mon: caps["mon"], OSD: caps["osd"]})
	case "osd new":
		if !slices.ContainsFunc(m.osds, func(o *osd) bool { return o.uuid == c.UUID }) {
			m.addKey(fmt.Sprint("osd.", len(m.osds)), cephx.Caps{})
			m.osds = append(m.osds, &osd{uuid: c.UUID})
		}
	case "osd crush add":
		host := strings.TrimPrefix(c.Args[0], "host=")
		if m.osds[*c.ID].host = host; !slices.Contains(m.hosts, host) {
			m.hosts = append(m.hosts, host)
		}
	case "osd crush rule create-replicated":
		if !slices.Contains(m.rules, c.Name) {
			m.rules = append(m.rules, c.Name)
		}
	case "osd pool create":
		m.pools = append(m.pools, &pool{name: c.Pool, groups: c.PGs, rule: slices.Index(m.rules, c.Rule), made: time.Now()})
	case "osd pool application enable":
		m.pool(c.Pool).application = c.App
	case "osd pool set":
		// Every pool is shown with three copies.
		if c.Var == "crush_rule" {
			m.pool(c.Pool).rule = slices.Index(m.rules, c.Val)
		}
	default:
		return false
	}
	return true
}

func (m *monitors) addKey(entity string, caps cephx.Caps) {
	if m.keys[entity].Key == "" {
		m.keys[entity] = cephx.Entry{Entity: entity, Key: cephx.NewKey(cephx.AES256K), Caps: caps}
	}
}

// start notes that a daemon is running. For an OSD, it returns the ID of its device.
func (m *monitors) start(daemonType, id string) (device string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started[daemonType+"."+id] = true
	if number, err := strconv.Atoi(id); err == nil && daemonType == "osd" {
		m.newEpoch()
		m.osds[number].upFrom, device = m.epoch, m.osds[number].uuid
	}
	return device
}

func (m *monitors) hang(node string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hung = node
	m.newEpoch()
}

func (m *monitors) tally() (writes int, unknown []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes, slices.Compact(slices.Sorted(slices.Values(m.unknown)))
}
