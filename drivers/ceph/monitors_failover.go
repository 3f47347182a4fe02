package ceph

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/launch"
)

// defaultFailoverAfter is also the least time that a new monitor gets to pull its image and copy the store.
const defaultFailoverAfter = 5 * time.Minute

// findFailures marks the monitors that are to be replaced.
func (s *system) findFailures(spec *v1alpha1.StorageClusterSpec, st *state, monmap *monMap, nodes []driver.Node) error {
	status, statusErr := s.status()
	all, recordErr := s.records()
	if err := cmp.Or(statusErr, recordErr); err != nil {
		return err
	}
	after := cmp.Or(spec.Ceph.Monitors.FailoverAfter, &metav1.Duration{Duration: defaultFailoverAfter}).Duration
	for i := range st.Monitors {
		m := &st.Monitors[i]
		var out time.Duration
		if m.Behind = !monmap.inQuorum(m.Name); m.Behind {
			since := time.Now()
			if monmap.has(m.Name) {
				// It has been out at least since the last election, however long the operator has been running.
				since = since.Add(-time.Duration(status.QuorumAge) * time.Second)
			}
			first, _ := s.outSince.LoadOrStore(m.Name, since)
			out = time.Since(first.(time.Time))
		} else {
			s.outSince.Delete(m.Name)
		}
		drain, err := recordOf[drainRecord](all, "drain/"+m.Node)
		if err != nil {
			return err
		}
		limit, node := after, findNode(nodes, m.Node)
		switch {
		case node != nil && node.Cordoned && (drain == nil || !drain.Expired):
			limit = max(after, drainLasts)
		case !monmap.has(m.Name) || (drain != nil && !drain.Expired):
			// It is new, or its drain has just ended.
			limit = max(after, defaultFailoverAfter)
		}
		m.judge(node, out, limit)
	}
	return nil
}

// judge takes the time for which the monitor has been out of the quorum. node is nil if it has been deleted.
func (m *monitor) judge(node *driver.Node, out, limit time.Duration) {
	if node == nil {
		m.failed = m.Behind
		return
	}
	hasStore := slices.Contains(node.State, launch.StoreOf(m.Name))
	m.Stored = m.Stored || hasStore
	m.failed = m.Behind && out > limit
	m.broken = node.Ready && node.Reported && ((m.Stored && !hasStore) || (m.failed && out > defaultFailoverAfter))
	m.failed = m.failed || m.broken
}

// staleStores names the folders of monitors that are no longer the cluster's. One that started again could,
// with another like it, form a second quorum.
func (st *state) staleStores(monmap *monMap, nodes []driver.Node) map[string][]string {
	stale := map[string][]string{}
	for _, node := range nodes {
		for _, folder := range node.State {
			name, isStore := strings.CutPrefix(folder, launch.StoreOf(""))
			if (isStore && !strings.Contains(name, ".") && st.monitor(name) == nil && !monmap.has(name)) || strings.HasPrefix(folder, launch.RebuiltPrefix) {
				stale[node.Name] = append(stale[node.Name], folder)
			}
		}
	}
	return stale
}
