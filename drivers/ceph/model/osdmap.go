package model

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

// OSDMap is the answer to `osd dump`.
type OSDMap struct {
	OSDs          []OSD               `json:"osds"`
	Pools         []Pool              `json:"pools"`
	Release       string              `json:"require_osd_release"`
	BucketFlags   map[string][]string `json:"crush_node_flags"`
	FullRatio     float64             `json:"full_ratio"`
	NearFullRatio float64             `json:"nearfull_ratio"`
	Flags         []string            `json:"flags_set"`
	CrushVersion  int                 `json:"crush_version"`
	// Profiles holds the erasure-code profiles by name. Ceph gives their numbers as text.
	Profiles     map[string]struct{ K, M string } `json:"erasure_code_profiles"`
	LastUpChange string                           `json:"last_up_change"`
	// Remapped lists the placement groups that are served by other OSDs than CRUSH gives them, while their data moves.
	Remapped []struct {
		ID     string `json:"pgid"`
		Acting []int  `json:"osds"`
	} `json:"pg_temp"`

	indexed sync.Once
	byUUID  map[string]*OSD
	byID    map[int]*OSD
}

// OSD is one entry of the OSD map. Up and In are 0 or 1.
type OSD struct {
	ID     int    `json:"osd"`
	UUID   string `json:"uuid"`
	Up     int    `json:"up"`
	In     int    `json:"in"`
	UpFrom int    `json:"up_from"`
	// DownAt is the epoch in which the OSD last went down.
	DownAt int      `json:"down_at"`
	State  []string `json:"state"`
	// Address is host:port/nonce.
	Address string `json:"public_addr"`
}

// Destroyed is true of an OSD whose ID is kept for the device that replaces it.
func (o OSD) Destroyed() bool { return slices.Contains(o.State, "destroyed") }

// Pool is a RADOS pool.
type Pool struct {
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
	// Profile names the erasure-code profile, and is empty for a replicated pool.
	Profile string `json:"erasure_code_profile"`
	// Applications holds the keys and values of each application that is enabled on the pool.
	Applications map[string]map[string]string `json:"application_metadata"`
}

// Erasure returns a pool's chunks, or nil if it is replicated.
func (m *OSDMap) Erasure(pool *Pool) *v1alpha1.ErasureCoding {
	if pool.Profile == "" {
		return nil
	}
	// A profile that lacks these numbers is not one of Keelson's, and zero matches no spec.
	data, _ := strconv.Atoi(m.Profiles[pool.Profile].K)
	coding, _ := strconv.Atoi(m.Profiles[pool.Profile].M)
	return &v1alpha1.ErasureCoding{DataChunks: int32(data), CodingChunks: int32(coding)}
}

// HasFlag reports whether the pool has a flag such as full.
func (p *Pool) HasFlag(flag string) bool {
	return slices.Contains(strings.Split(p.Flags, ","), flag)
}

func (m *OSDMap) index() *OSDMap {
	m.indexed.Do(func() {
		m.byUUID, m.byID = make(map[string]*OSD, len(m.OSDs)), make(map[int]*OSD, len(m.OSDs))
		for i, osd := range m.OSDs {
			m.byUUID[osd.UUID], m.byID[osd.ID] = &m.OSDs[i], &m.OSDs[i]
		}
	})
	return m
}

// ByUUID returns the OSD of a device, or nil.
func (m *OSDMap) ByUUID(uuid string) *OSD { return m.index().byUUID[uuid] }

// ByID returns the OSD with that number, or nil.
func (m *OSDMap) ByID(id int) *OSD { return m.index().byID[id] }

// CountUp counts those of the OSDs that are up.
func (m *OSDMap) CountUp(ids []int) (up int) {
	for _, id := range ids {
		if osd := m.ByID(id); osd != nil && osd.Up != 0 {
			up++
		}
	}
	return up
}

// Pool returns the pool of that name, or nil.
func (m *OSDMap) Pool(name string) *Pool {
	return Find(m.Pools, func(p *Pool) bool { return p.Name == name })
}

// Name is what Ceph calls the OSD, such as osd.3.
func (o OSD) Name() string { return fmt.Sprint("osd.", o.ID) }

// ParseTime reads a time in one of Ceph's maps.
func ParseTime(text string) (time.Time, error) {
	return time.Parse("2006-01-02T15:04:05.999999-0700", text)
}

// PoolOfGroup returns the pool of a placement group such as "2.1f", or nil.
func (m *OSDMap) PoolOfGroup(group string) *Pool {
	id, _, _ := strings.Cut(group, ".")
	return Find(m.Pools, func(p *Pool) bool { return strconv.FormatInt(p.ID, 10) == id })
}

// PercentOf rounds a ratio, such as the full ratio, to a percentage.
func PercentOf(ratio float64) int { return int(math.Round(ratio * 100)) }

// CephsFullPercent is the full ratio of a new cluster. Ceph stops backfills five points below it, and warns ten below.
const CephsFullPercent = 95
