package ceph

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/health"
	"keelson.dev/keelson/drivers/ceph/internal/mgr"
	"keelson.dev/keelson/drivers/ceph/internal/mon"
	"keelson.dev/keelson/drivers/ceph/internal/release"
)

const stateFormat = 1

// state is the driver's part of a cluster's identity.
type state struct {
	Format int `json:"format"`
	// Inherited is true of a cluster that was taken over. Its manager's pool keeps the layout that it came with.
	Inherited bool `json:"inherited,omitempty"`
	releaseState
	authState
	monState
	mgrState
	healthState
}

// The packages all call their part State, so it needs another name to be embedded.
type (
	authState    = auth.State
	monState     = mon.State
	mgrState     = mgr.State
	releaseState = release.State
	healthState  = health.State
)

func decodeState(identity driver.Identity) (*state, error) {
	st := &state{}
	if json.Unmarshal(identity.State, st) != nil {
		return nil, errors.New("the cluster's state is damaged")
	}
	if st.Format != stateFormat {
		return nil, fmt.Errorf("the cluster's state has format %d, and this version of Keelson reads format %d",
			st.Format, stateFormat)
	}
	// A node's copy may date from before the first quorum.
	st.Formed = st.Formed || identity.Adopted
	return st, nil
}

// encode returns stored itself if that says the same as st. Any other bytes would raise the identity's epoch and
// rewrite the monitors' Secrets, even if only the order of the fields differed.
func (st *state) encode(stored json.RawMessage) (json.RawMessage, error) {
	var before state
	if err := json.Unmarshal(stored, &before); err != nil {
		return nil, err
	}
	was, wasErr := json.Marshal(before)
	is, err := json.Marshal(st)
	if bytes.Equal(was, is) {
		is = stored
	}
	return is, cmp.Or(wasErr, err)
}

// latestState spares the calls that come once for each daemon from decoding the same state again.
type latestState struct {
	mu       sync.Mutex
	identity driver.Identity
	state    *state
}

// aim returns a cluster's state, which the caller must not change, and aims the connection at its monitors.
func (s *system) aim(c *driver.Cluster) (*state, error) {
	last := &s.latest
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.state != nil && last.identity.Adopted == c.Identity.Adopted && bytes.Equal(last.identity.State, c.Identity.State) {
		return last.state, nil
	}
	st, err := decodeState(c.Identity)
	if err != nil {
		return nil, err
	}
	var targets []client.Target
	for _, keyType := range st.KeyTypes() {
		targets = append(targets, client.Target{
			Monitors: st.Addresses(), User: "admin", Key: st.Keys[keyType].Admin, Options: st.OperatorOverrides(),
		})
	}
	s.ceph.Aim(targets...)
	last.identity, last.state = c.Identity, st
	return st, nil
}

// load is the only way to a cluster. If its state is damaged, every call to Ceph through the handle says so too.
func (s *system) load(c *driver.Cluster) (cluster.Handle, *state, error) {
	ceph := s.ceph
	st, err := s.aim(c)
	if err != nil {
		st, ceph = &state{}, ceph.Failing(err)
	}
	monitors := st.Addresses()
	keys := s.keys.Keys(ceph, st.authState, c.Identity.ID, monitors)
	view := cluster.View{
		Cluster: c, Ceph: ceph.Reader, Keys: keys.Reader, Monitors: monitors, Release: st, Restarts: st.Restarts, Legacy: st.Legacy,
	}
	return cluster.Handle{View: view, Ceph: ceph, Keys: keys}, st, err
}

// open is load for a call that changes the cluster and does not need its state.
func (s *system) open(c *driver.Cluster) cluster.Handle {
	h, _, _ := s.load(c)
	return h
}

// view is open for a call that only observes.
func (s *system) view(c *driver.Cluster) cluster.View { return s.open(c).View }
