package ceph

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// The parts of Ceph's answers that the driver reads.

type monMap struct {
	Mons   []monMapEntry `json:"mons"`
	Quorum []int         `json:"quorum"`
	// AllowedCiphers is absent before Ceph had a second type of key.
	AllowedCiphers  []cipher `json:"auth_allowed_ciphers"`
	PreferredCipher cipher   `json:"auth_preferred_cipher"`
}

func (m *monMap) newKeyType() cephx.KeyType {
	return cmp.Or(cephx.KeyType(m.PreferredCipher.Name), cephx.AES)
}

func (m *monMap) has(name string) bool {
	return slices.ContainsFunc(m.Mons, func(e monMapEntry) bool { return e.Name == name })
}

type cipher struct {
	Name string `json:"name"`
}

type monMapEntry struct {
	Rank      int    `json:"rank"`
	Name      string `json:"name"`
	Addresses struct {
		Vector []struct {
			Address string `json:"addr"`
		} `json:"addrvec"`
	} `json:"public_addrs"`
}

func (m monMapEntry) address() string {
	if len(m.Addresses.Vector) == 0 {
		return ""
	}
	return m.Addresses.Vector[0].Address
}

func (m *monMap) inQuorum(name string) bool {
	return slices.ContainsFunc(m.Mons, func(e monMapEntry) bool { return e.Name == name && slices.Contains(m.Quorum, e.Rank) })
}

func (s *system) monMap() (*monMap, error) {
	return read[monMap](s, s.link.Mon, link.Command{Prefix: "mon dump"})
}

type mgrStat struct {
	Available bool   `json:"available"`
	Active    string `json:"active_name"`
	Standbys  int    `json:"num_standby"`
}

// serves can be exact because there are at most two managers.
func (m *mgrStat) serves(name string) bool {
	if m.Active == name {
		return m.Available
	}
	return m.Standbys > 0
}

func (s *system) mgrStat() (*mgrStat, error) {
	return read[mgrStat](s, s.link.Mon, link.Command{Prefix: "mgr stat"})
}

// mgr sends a command to the manager. Without one, the command would wait out its whole time limit.
func (s *system) mgr(command link.Command) ([]byte, error) {
	if stat, err := s.mgrStat(); err != nil {
		return nil, err
	} else if !stat.Available {
		return nil, kit.Waiting(reasonNoManager, "Waiting for one of Ceph's managers to become active")
	}
	return s.link.Mgr(command)
}

const reasonNoManager = "NoManager"

type osdMap struct {
	OSDs          []osdInfo           `json:"osds"`
	History       []osdHistory        `json:"osd_xinfo"`
	Pools         []poolInfo          `json:"pools"`
	Release       string              `json:"require_osd_release"`
	BucketFlags   map[string][]string `json:"crush_node_flags"`
	FullRatio     float64             `json:"full_ratio"`
	NearFullRatio float64             `json:"nearfull_ratio"`
	Flags         []string            `json:"flags_set"`
	CrushVersion  int                 `json:"crush_version"`

	indexed sync.Once
	byUUID  map[string]*osdInfo
	byID    map[int]*osdInfo
}

type osdInfo struct {
	ID     int      `json:"osd"`
	UUID   string   `json:"uuid"`
	Up     int      `json:"up"`
	In     int      `json:"in"`
	UpFrom int      `json:"up_from"`
	State  []string `json:"state"`
}

type osdHistory struct {
	ID int `json:"osd"`
	// DownAt is when the OSD last went down.
	DownAt string `json:"down_stamp"`
}

func (o osdInfo) destroyed() bool { return slices.Contains(o.State, "destroyed") }

type poolInfo struct {
	ID      int64  `json:"pool"`
	Name    string `json:"pool_name"`
	Flags   string `json:"flags_names"`
	Size    int    `json:"size"`
	MinSize int    `json:"min_size"`
	Rule    int    `json:"crush_rule"`
	PGs     int    `json:"pg_num"`
	// TargetPGs is the number that PGs is moving towards.
	TargetPGs int    `json:"pg_num_target"`
	Autoscale string `json:"pg_autoscale_mode"`
	Quota     int64  `json:"quota_max_bytes"`
	Options   struct {
		CompressionMode      string `json:"compression_mode"`
		CompressionAlgorithm string `json:"compression_algorithm"`
		MinPGs               int    `json:"pg_num_min"`
		MaxPGs               int    `json:"pg_num_max"`
	} `json:"options"`
	Applications map[string]struct{} `json:"application_metadata"`
}

func (p *poolInfo) hasFlag(flag string) bool {
	return slices.Contains(strings.Split(p.Flags, ","), flag)
}

func (m *osdMap) index() *osdMap {
	m.indexed.Do(func() {
		m.byUUID, m.byID = make(map[string]*osdInfo, len(m.OSDs)), make(map[int]*osdInfo, len(m.OSDs))
		for i, osd := range m.OSDs {
			m.byUUID[osd.UUID], m.byID[osd.ID] = &m.OSDs[i], &m.OSDs[i]
		}
	})
	return m
}

func (m *osdMap) osd(uuid string) *osdInfo { return m.index().byUUID[uuid] }
func (m *osdMap) numbered(id int) *osdInfo { return m.index().byID[id] }

func (m *osdMap) pool(name string) *poolInfo {
	return find(m.Pools, func(p *poolInfo) bool { return p.Name == name })
}

func (s *system) osdMap() (*osdMap, error) {
	return readOfEpoch[osdMap](s, link.Command{Prefix: "osd dump"})
}

type usage struct {
	Pools   []poolUsage           `json:"pools"`
	Classes map[string]classUsage `json:"stats_by_class"`
}

type classUsage struct {
	Total int64 `json:"total_bytes"`
}

type poolUsage struct {
	Name  string `json:"name"`
	Stats struct {
		Stored    int64 `json:"stored"`
		Available int64 `json:"max_avail"`
		// Raw counts every copy.
		Raw int64 `json:"bytes_used"`
	} `json:"stats"`
}

func (s *system) usage() (*usage, error) {
	return read[usage](s, s.link.Mon, link.Command{Prefix: "df"})
}

type pgStates struct {
	PGs []struct {
		ID     string `json:"pgid"`
		State  string `json:"state"`
		Acting []int  `json:"acting"`
	} `json:"pg_stats"`
}

func (s *system) pgStates() (*pgStates, error) {
	states, err := link.Decode[pgStates](s.mgr(listGroups))
	return &states, err
}

func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}
