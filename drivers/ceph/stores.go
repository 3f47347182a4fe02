package ceph

import (
	"context"

	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/release"
	"keelson.dev/keelson/drivers/ceph/internal/rgw"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/replica"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

var _ driver.LinkedObject = (*system)(nil)

func (s *system) LinkedGateway(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore, certificate []byte, tiers []driver.Tier) (driver.Daemon, error) {
	return rgw.Daemon(ctx, s.view(c), store, certificate, rgw.Links{Tiers: tiers, Notes: s.Notes(c)})
}

// firstWithRestore is the first release whose gateways fetch an object back from a tier.
const firstWithRestore = 20

func (s *system) CheckTiers(ctx context.Context, c *driver.Cluster) error {
	view := s.view(c)
	text, err := release.OldestVersion(ctx, view.Ceph)
	if err != nil {
		return err
	}
	// The gateways are upgraded after the daemons whose version is known.
	if oldest, err := version.ParseGeneric(text); err != nil || view.Release.ImageFor(model.TypeRGW) != view.Release.ImageFor(model.TypeOSD) {
		return kit.Waiting("VersionUnknown", "Waiting to learn which version of Ceph the gateways run")
	} else if oldest.Major() < firstWithRestore {
		return kit.Stalled("NotOffered", "Tiers need Ceph %d: %s could not read the objects back. Upgrade Ceph, or take out spec.tiers", firstWithRestore, text)
	}
	return nil
}

func (s *system) Exchange(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore, terms driver.Terms) error {
	return rgw.Exchange(ctx, s.view(c), s.Notes(c), store, terms)
}

func (s *system) Withdraw(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return replica.Withdraw(ctx, s.Notes(c), store.Name)
}
