package external

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/release"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Observe implements driver.Observer.
func (s *System) Observe(ctx context.Context, c *driver.Cluster, _ []driver.Node) (driver.Health, error) {
	ceph := s.open(c).View.Ceph
	status, statusErr := ceph.Status(ctx)
	monmap, monErr := ceph.MonMap(ctx)
	crush, crushErr := ceph.CrushMap(ctx)
	version, versionErr := release.OldestVersion(ctx, ceph)
	if err := cmp.Or(statusErr, monErr, crushErr, versionErr); err != nil {
		return driver.Health{}, err
	}
	health := judge(status, monmap, crush, c.Spec.Ceph.MutedWarnings)
	health.Version = version
	return health, nil
}

// endangersData lists the health checks which mean that some data has too few copies, or none in reach.
var endangersData = []string{"PG_DEGRADED", "PG_AVAILABILITY", "PG_DAMAGED", "OBJECT_UNFOUND"}

// judge passes on Ceph's own words. What to do about them is for whoever runs the cluster.
func judge(status *model.Status, monmap *model.MonMap, crush *model.CrushMap, muted []string) driver.Health {
	health := driver.Health{
		Word:  status.Health.Status,
		Space: driver.Space{Total: status.PGs.Total, Used: status.PGs.Used, Available: status.PGs.Available},
		Daemons: []v1alpha1.DaemonCount{
			{Type: model.TypeMon, Up: int32(len(status.Quorum)), Total: int32(len(monmap.Mons))},
			{Type: model.TypeOSD, Up: status.OSDs.Up, Total: status.OSDs.Total},
		},
	}
	for _, code := range slices.Sorted(maps.Keys(status.Health.Checks)) {
		if check := status.Health.Checks[code]; !check.Muted && !slices.Contains(muted, code) {
			health.Problems = append(health.Problems, driver.Problem{
				Code: code, DataAtRisk: slices.Contains(endangersData, code),
				Message: check.Summary.Message + ". Keelson does not run this Ceph: tell its administrator",
			})
		}
	}
	if len(health.Problems) == 0 {
		health.Word = "HEALTH_OK"
	}
	if !status.Managers.Available {
		health.Outdated = "Ceph has no active manager, so space and the state of the data are the last ones known"
	}
	if status.OSDs.Up == 0 {
		health.Unusable = kit.Waiting("NoOSD", "None of the cluster's %d OSDs is up", status.OSDs.Total)
	}
	hosts := map[string]bool{}
	for _, device := range crush.Devices {
		if host := crush.Parent(device.ID); host != "" {
			hosts[host] = true
		}
	}
	if len(hosts) < 2 {
		health.NoRedundancy = "All of this Ceph's data is on one host"
	} else if len(status.Quorum)-1 <= len(monmap.Mons)/2 {
		health.NoRedundancy = "Losing one more monitor stops this Ceph"
	}
	return health
}
