package ceph

import (
	"context"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/peer"
)

// These implement driver.Peering.

func (s *system) Notes(c *driver.Cluster) driver.Notes { return peer.NotesOf(s.open(c).Ceph) }

func (s *system) Reach(c *driver.Cluster, secret map[string][]byte, addresses []string) (driver.Remote, error) {
	remote, err := s.remotes.Reach(c.Identity.ID, secret, addresses)
	if err != nil {
		return nil, err
	}
	return remote, nil
}

func (s *system) EnsureReceiver(ctx context.Context, c *driver.Cluster, from driver.Remote, pools []*v1alpha1.Pool) (driver.Daemon, error) {
	return peer.EnsureReceiver(ctx, s.open(c), from.(*peer.Remote), pools)
}

func (s *system) ReleaseReceiver(ctx context.Context, c *driver.Cluster) error {
	return s.open(c).Keys.KeepRevoked(ctx, peer.ReceiverEntity)
}
