package model

import (
	"slices"
	"strings"
)

// Status is the answer to `status`.
type Status struct {
	Health struct {
		Status string `json:"status"`
		Mutes  []Mute `json:"mutes"`
		Checks map[string]struct {
			Summary struct{ Message string }
			Muted   bool
		} `json:"checks"`
	} `json:"health"`
	Quorum    []int `json:"quorum"`
	QuorumAge int64 `json:"quorum_age"`
	OSDs      struct {
		Total int32 `json:"num_osds"`
		Up    int32 `json:"num_up_osds"`
	} `json:"osdmap"`
	PGs struct {
		States []struct {
			Name string `json:"state_name"`
		} `json:"pgs_by_state"`
		Count            int     `json:"num_pgs"`
		Total            int64   `json:"bytes_total"`
		Used             int64   `json:"bytes_used"`
		Available        int64   `json:"bytes_avail"`
		Misplaced        int64   `json:"misplaced_objects"`
		Degraded         int64   `json:"degraded_objects"`
		Unfound          int64   `json:"unfound_objects"`
		ObjectsPerSecond float64 `json:"recovering_objects_per_sec"`

		Copies        int64 `json:"degraded_total"`
		MovingCopies  int64 `json:"misplaced_total"`
		ReadBytes     int64 `json:"read_bytes_sec"`
		WriteBytes    int64 `json:"write_bytes_sec"`
		Reads         int64 `json:"read_op_per_sec"`
		Writes        int64 `json:"write_op_per_sec"`
		RecoveryBytes int64 `json:"recovering_bytes_per_sec"`
	} `json:"pgmap"`
	Managers struct {
		Available bool  `json:"available"`
		Standbys  int32 `json:"num_standbys"`
	} `json:"mgrmap"`
}

// Mute is a health check that has been muted.
type Mute struct {
	Code string `json:"code"`
}

// AllActive reports whether every placement group serves I/O.
func (s *Status) AllActive() bool {
	for _, state := range s.PGs.States {
		if !IsActive(state.Name) {
			return false
		}
	}
	return true
}

// SomeDown reports whether a placement group waits for OSDs that alone have its latest writes.
func (s *Status) SomeDown() bool {
	for _, state := range s.PGs.States {
		if slices.Contains(strings.Split(state.Name, "+"), "down") {
			return true
		}
	}
	return false
}

// AllClean reports whether every placement group also has all of its replicas.
func (s *Status) AllClean() bool {
	for _, state := range s.PGs.States {
		if !IsActive(state.Name) || !slices.Contains(strings.Split(state.Name, "+"), "clean") {
			return false
		}
	}
	return true
}

// IsActive reports whether a placement group in this state serves I/O. A stale state is only the last one known.
func IsActive(state string) bool {
	words := strings.Split(state, "+")
	return slices.Contains(words, "active") && !slices.Contains(words, "stale")
}

// Usage is the answer to `df`.
type Usage struct {
	Pools   []PoolUsage           `json:"pools"`
	Classes map[string]ClassUsage `json:"stats_by_class"`
}

// ClassUsage is the space of one device class.
type ClassUsage struct {
	Total int64 `json:"total_bytes"`
}

// PoolUsage is the space that one pool uses and has left.
type PoolUsage struct {
	Name  string `json:"name"`
	Stats struct {
		Stored    int64 `json:"stored"`
		Available int64 `json:"max_avail"`
		// Raw counts every copy.
		Raw int64 `json:"bytes_used"`
	} `json:"stats"`
}

// PGStates lists the placement groups, as `pg dump pgs_brief` does.
type PGStates struct {
	PGs []PGState `json:"pg_stats"`
}

// PGState is what the manager has last heard of a placement group.
type PGState struct {
	ID    string `json:"pgid"`
	State string `json:"state"`
	// Acting are the OSDs that serve it, and Up those that will once its data has moved.
	Acting []int `json:"acting"`
	Up     []int `json:"up"`
}

// Fill is the answer to `osd df`.
type Fill struct {
	OSDs []OSDUse `json:"nodes"`
}

// OSDUse is how full one OSD is.
type OSDUse struct {
	ID      int   `json:"id"`
	KiB     int64 `json:"kb"`
	UsedKiB int64 `json:"kb_used"`
	PGs     int   `json:"pgs"`
}

// Percent is zero for an OSD that has yet to report its size.
func (u OSDUse) Percent() int { return int(u.UsedKiB * 100 / max(u.KiB, 1)) }
