package ceph

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

type status struct {
	Health struct {
		Status string `json:"status"`
		Checks map[string]struct {
			Summary struct {
				Message string `json:"message"`
			} `json:"summary"`
			Muted bool `json:"muted"`
		} `json:"checks"`
	} `json:"health"`
	Quorum []int `json:"quorum"`
	OSDs   struct {
		Total int32 `json:"num_osds"`
		Up    int32 `json:"num_up_osds"`
	} `json:"osdmap"`
	PGs struct {
		States []struct {
			Name string `json:"state_name"`
		} `json:"pgs_by_state"`
		Total            int64   `json:"bytes_total"`
		Used             int64   `json:"bytes_used"`
		Available        int64   `json:"bytes_avail"`
		Misplaced        int64   `json:"misplaced_objects"`
		Degraded         int64   `json:"degraded_objects"`
		ObjectsPerSecond float64 `json:"recovering_objects_per_sec"`
	} `json:"pgmap"`
	Managers struct {
		Available bool  `json:"available"`
		Standbys  int32 `json:"num_standbys"`
	} `json:"mgrmap"`
}

func (s *system) status() (*status, error) {
	return read[status](s, s.link.Mon, link.Command{Prefix: "status"})
}

func (s *status) allActive() bool {
	for _, state := range s.PGs.States {
		if !isActive(state.Name) {
			return false
		}
	}
	return true
}

func (s *status) allClean() bool {
	for _, state := range s.PGs.States {
		if !isActive(state.Name) || !slices.Contains(strings.Split(state.Name, "+"), "clean") {
			return false
		}
	}
	return true
}

// isActive reports whether a placement group in this state serves I/O. A stale state is only the last one known.
func isActive(state string) bool {
	words := strings.Split(state, "+")
	return slices.Contains(words, "active") && !slices.Contains(words, "stale")
}

// Observe implements driver.System.
func (s *system) Observe(_ context.Context, c *driver.Cluster) (driver.Health, error) {
	st, err := s.aim(c)
	if err != nil {
		return driver.Health{}, err
	}
	status, err := s.status()
	if err != nil {
		return driver.Health{}, err
	}
	crush, err := s.crushMap()
	if err != nil {
		return driver.Health{}, err
	}
	health := judge(st, status, crush.domains("")["host"])
	all, err := s.versions()
	if running := all.running(); len(running) > 0 {
		health.Version = running[0].String()
	}
	return health, err
}

func judge(st *state, status *status, hosts int) driver.Health {
	managers := status.Managers.Standbys
	if status.Managers.Available {
		managers++
	}
	health := driver.Health{
		Word:  status.Health.Status,
		Space: driver.Space{Total: status.PGs.Total, Used: status.PGs.Used, Available: status.PGs.Available},
		Daemons: []v1alpha1.DaemonCount{
			{Type: typeMon, Up: int32(len(status.Quorum)), Total: int32(len(st.Monitors))},
			{Type: typeMgr, Up: managers, Total: int32(len(st.Managers))},
			{Type: typeOSD, Up: status.OSDs.Up, Total: status.OSDs.Total},
		},
	}
	for _, code := range slices.Sorted(maps.Keys(status.Health.Checks)) {
		if check := status.Health.Checks[code]; !check.Muted {
			problem := driver.Problem{Code: code, Message: check.Summary.Message}
			explainOldKeys(st, &problem)
			health.Problems = append(health.Problems, problem)
		}
	}
	switch {
	case status.OSDs.Total == 0:
		health.Unusable = kit.Waiting("NoOSD", "The cluster has no OSD yet")
	case status.OSDs.Up == 0:
		health.Unusable = kit.Waiting("NoOSD", "None of the %d OSDs is up; `kubectl get storagenodes` says why", status.OSDs.Total)
	}
	switch {
	case hosts < 2:
		health.NoRedundancy = "All data is on one node, so there is no redundancy against losing it. Add nodes to spec.storage"
	case len(st.Monitors) < 3:
		health.NoRedundancy = fmt.Sprintf("There is no redundancy among the monitors: losing %s stops the cluster. A third node brings three", st.Monitors[0].Node)
	}
	return health
}
