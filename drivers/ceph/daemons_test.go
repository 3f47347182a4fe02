package ceph

import (
	"testing"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client/clienttest"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

// A change in these restarts every daemon of every user who upgrades Keelson.
func TestRevisionsStayTheSame(t *testing.T) {
	const stored = `{"format":1,"port":3300,"monitors":[{"name":"a","node":"n0","address":"10.0.0.1:3300"}]}`
	c := &driver.Cluster{Name: "main", Identity: driver.Identity{ID: "fsid", State: []byte(stored)}}
	s := newSystem(&clienttest.Script{})
	monitors, err := s.Daemons(t.Context(), c, driver.Node{Name: "n0"})
	if len(monitors) != 1 {
		t.Fatalf("got %d daemons, and %v", len(monitors), err)
	}
	v := s.view(c)
	manager := daemon.Describe(v, launch.Settings{Type: model.TypeMgr, ID: "a"}, nil, "key")
	if got, want := monitors[0].Revision+" "+manager.Revision, "fc19343cf8793f2a d4c1a6b3c8a97941"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
