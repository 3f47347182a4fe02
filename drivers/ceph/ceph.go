// Package ceph is the operator's driver for Ceph. It only wires the contract of package driver to the packages under
// internal, each of which owns one subject, its part of the stored state, and what it remembers between reconciles.
//
// Packages mon, mgr, osd and release run the daemons. Packages pool, rbd, cephfs and rgw keep the data, and know nothing
// of those. All of them reach Ceph through package client, by way of a cluster.View if they observe and a
// cluster.Handle if they write.
package ceph

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/external"
	"keelson.dev/keelson/drivers/ceph/internal/frozen"
	"keelson.dev/keelson/drivers/ceph/internal/fullness"
	"keelson.dev/keelson/drivers/ceph/internal/health"
	"keelson.dev/keelson/drivers/ceph/internal/mgr"
	"keelson.dev/keelson/drivers/ceph/internal/mon"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/peer"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
	"keelson.dev/keelson/drivers/ceph/internal/rgw"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Driver runs Ceph 18 and later.
type Driver struct {
	model.Driver
	// Dial is nil except in tests, which simulate Ceph or connect as another user.
	Dial func() client.Connection
}

// Found makes the keys and the whole first monitor map, so that all monitors can start at once.
func (Driver) Found(c *driver.Cluster, nodes []driver.Node, others []driver.Identity) (string, json.RawMessage, error) {
	var ports []int
	for _, other := range others {
		if st, err := decodeState(other); err == nil {
			ports = append(ports, st.Port)
		}
	}
	monitors, err := mon.Bootstrap(&c.Spec, nodes, ports)
	if err != nil {
		return "", nil, err
	}
	st := state{Format: stateFormat, authState: auth.NewState(), monState: monitors}
	st.Image = c.Spec.Image
	st.PlaceManagers(&c.Spec, nodes)
	encoded, err := json.Marshal(st)
	return uuid.NewString(), encoded, err
}

// Open implements driver.Driver.
func (d Driver) Open() driver.System {
	if d.Dial != nil {
		return newSystem(d.Dial())
	}
	return newSystem(client.NewLink())
}

// Connect implements driver.Connector.
func (Driver) Connect(spec *v1alpha1.StorageClusterSpec) driver.Observer {
	if spec.Ceph.External == nil {
		return nil
	}
	return external.New()
}

func newSystem(conn client.Connection) *system {
	ceph := client.New(conn)
	s := &system{ceph: ceph, keys: auth.NewCache(ceph)}
	s.pools.MayBeDegraded = s.figures.MayBeDegraded
	s.block = rbd.New(&s.pools, &s.limits)
	return s
}

// system is one open cluster. It holds what each package remembers of it while the operator runs.
type system struct {
	ceph   *client.Client
	keys   *auth.Cache
	latest latestState

	monitors mon.Monitors
	managers mgr.Managers
	osds     osd.OSDs
	frozen   frozen.Watch
	limits   fullness.Limits
	figures  health.Figures
	pools    pool.Pools
	block    *rbd.Pools
	fences   fence.Keeper
	stores   rgw.Stores
	remotes  peer.Remotes

	fileSnapshots turns.ByName
}

var _ interface {
	driver.System
	driver.Block
	driver.File
	driver.Keys
	driver.Object
	driver.Retirer
	driver.Drainer
	driver.Registrar
	driver.Exporter
	driver.DashboardHost
	driver.FenceKeeper
	driver.MountGuard
	driver.AdminChannel
	driver.Inventory
	driver.Revoker
	driver.Adopter
	driver.Peering
} = (*system)(nil)

func (s *system) Close() {
	s.ceph.Close()
	s.remotes.Close()
}

func (s *system) Metrics(ctx context.Context, c *driver.Cluster) (driver.MetricsEndpoint, error) {
	return mgr.Metrics(ctx, s.view(c).Ceph)
}

// EnsureDashboard implements driver.DashboardHost.
func (s *system) EnsureDashboard(ctx context.Context, c *driver.Cluster) (*driver.Dashboard, error) {
	h, st, err := s.load(c)
	if err != nil {
		return nil, err
	}
	return mgr.EnsureDashboard(ctx, h, st.Port-mon.FirstPort)
}
