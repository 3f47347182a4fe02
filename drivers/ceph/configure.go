package ceph

import (
	"context"
	"errors"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// Configure implements driver.System.
func (s *system) Configure(_ context.Context, c *driver.Cluster, nodes []driver.Node) error {
	st, err := s.aim(c)
	if err != nil {
		return err
	}
	err = errors.Join(s.ensureManagerPool(nodes), s.configureOldKeys(st))
	if kit.IsWaiting(err) {
		// Observe says why Ceph cannot be reached.
		return nil
	}
	return err
}

// spread is a layout of the manager's pool.
type spread struct {
	Domain   v1alpha1.FailureDomain `json:"domain"`
	Replicas int                    `json:"replicas"`
}

func widestSpread(nodes []driver.Node) spread {
	hosts, devices := 0, 0
	for _, node := range nodes {
		hosts += min(len(node.Devices), 1)
		devices += len(node.Devices)
	}
	if hosts > 1 {
		return spread{v1alpha1.DomainHost, min(hosts, v1alpha1.DefaultReplicas)}
	}
	return spread{v1alpha1.DomainDisk, min(devices, v1alpha1.DefaultReplicas)}
}

func (s spread) widerThan(other spread) bool {
	if s.Domain != other.Domain {
		return s.Domain == v1alpha1.DomainHost
	}
	return s.Replicas > other.Replicas
}

// ensureManagerPool makes the manager's own pool before the manager does, which would ask for three
// hosts whatever the cluster has. It touches the pool again only when the cluster has outgrown it.
func (s *system) ensureManagerPool(nodes []driver.Node) error {
	const key = "manager-pool"
	want := widestSpread(nodes)
	all, err := s.records()
	if err != nil || want.Replicas == 0 {
		return err
	}
	last, err := recordOf[spread](all, key)
	if err != nil || (last != nil && !want.widerThan(*last)) {
		return err
	}
	if err := s.applyPool(poolPlan{name: ".mgr", application: "mgr", replicas: want.Replicas, domain: want.Domain, pgs: 1, maxPGs: 32}); err != nil {
		return err
	}
	return s.do(setRecord(key, want))
}
