package ceph

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"syscall"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// MayRestart implements driver.System. Only OSDs of one failure domain restart together.
func (s *system) MayRestart(_ context.Context, c *driver.Cluster, daemon driver.Workload, stopping []driver.Workload) error {
	st, err := s.aim(c)
	if err != nil {
		return err
	}
	if c.Spec.Upgrade.Paused && st.Upgrade != nil && daemon.Image != st.imageFor(daemon.Type) {
		return kit.Waiting("UpgradePaused", "spec.upgrade.paused is set")
	}
	crush, err := s.crushMap()
	if err != nil {
		return err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return err
	}
	domain := crush.narrowestDomain(osdmap)
	for _, other := range stopping {
		if daemon.Type != typeOSD || other.Type != typeOSD || crush.ancestor(osdNumber(daemon), domain) != crush.ancestor(osdNumber(other), domain) {
			return kit.Waiting("Restarting", "%s has to serve again first", other)
		}
	}
	if daemon.Type == typeMDS {
		return s.mayStopServer(daemon.ID)
	}
	return s.mayStop(append(slices.Clone(stopping), daemon), len(stopping) == 0)
}

func osdNumber(w driver.Workload) int {
	// The driver has named it by its number.
	id, _ := strconv.Atoi(w.ID)
	return id
}

// narrowestDomain is the smallest type of bucket, from host up, by which a pool spreads its copies.
func (m *crushMap) narrowestDomain(osdmap *osdMap) string {
	order := []string{"host", "rack", "zone"}
	narrowest := len(order) - 1
	for _, pool := range osdmap.Pools {
		if domain, _ := m.shapeOf(pool.Rule); pool.Name != managerPool || len(osdmap.Pools) == 1 {
			narrowest = min(narrowest, max(slices.Index(order, domain), 0))
		}
	}
	return order[narrowest]
}

// mayStop gates on the quorum and on the availability of data, and on no other part of Ceph's health. If
// the daemons are alone in stopping and nothing is amiss, no later moment would be better, so they may.
func (s *system) mayStop(daemons []driver.Workload, alone bool) error {
	monmap, err := s.monMap()
	if err != nil {
		return err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return err
	}
	var osds []string
	left := len(monmap.Quorum)
	for _, w := range daemons {
		if w.Type == typeMon && monmap.inQuorum(w.ID) {
			left--
		}
		if osd := osdmap.numbered(osdNumber(w)); w.Type == typeOSD && osd != nil && osd.Up != 0 {
			osds = append(osds, w.ID)
		}
	}
	if left <= len(monmap.Mons)/2 && (!alone || len(monmap.Quorum) < len(monmap.Mons)) {
		return kit.Waiting("UnsafeToStop", "only %d of %d monitors would be left, which is no quorum", left, len(monmap.Mons))
	}
	if len(osds) == 0 {
		return nil
	}
	out, refusal := s.mgr(link.Command{Prefix: "osd ok-to-stop", IDs: osds})
	if code := link.Errno(refusal); code != syscall.EBUSY && code != syscall.EAGAIN {
		return refusal
	}
	status, err := s.status()
	if err != nil || (alone && status.allClean() && !slices.ContainsFunc(osdmap.OSDs, func(o osdInfo) bool { return o.Up == 0 && o.In != 0 })) {
		return err
	}
	// Without a report there are no numbers to give, and the answer is the same.
	report, _ := link.Decode[struct {
		Unsafe int `json:"num_not_ok_pgs"`
	}](out, nil)
	if report.Unsafe == 0 {
		return kit.Waiting("UnsafeToStop", "Ceph cannot yet tell whether the data would stay available")
	}
	return kit.Waiting("UnsafeToStop", "%d placement groups would be unavailable, because their other copies are down or behind", report.Unsafe)
}

// NeedsGuard implements driver.Drainer.
func (s *system) NeedsGuard(_ context.Context, c *driver.Cluster) (bool, error) {
	if _, err := s.aim(c); err != nil {
		return false, err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return false, err
	}
	crush, err := s.crushMap()
	return err == nil && crush.domains("")["host"] > 1 && slices.ContainsFunc(osdmap.Pools, func(p poolInfo) bool { return p.Name != managerPool }), err
}

// MayDrain implements driver.Drainer.
func (s *system) MayDrain(_ context.Context, c *driver.Cluster, daemons []driver.Workload) error {
	if _, err := s.aim(c); err != nil {
		return err
	}
	return s.mayStop(daemons, !slices.ContainsFunc(daemons, func(w driver.Workload) bool { return w.Node != daemons[0].Node }))
}

// drainLasts is how long Ceph is kept from copying a drained node's data elsewhere.
const drainLasts = 30 * time.Minute

// drainRecord is there from the start of a drain until its end, also after the flag has expired.
type drainRecord struct {
	Bucket  string    `json:"bucket"`
	Until   time.Time `json:"until"`
	Expired bool      `json:"expired,omitempty"`
}

func noOut(verb, bucket string) link.Command {
	return link.Command{Prefix: "osd " + verb + "-group", Flags: "noout", Members: []string{bucket}}
}

// Draining implements driver.Drainer. A flag that an administrator has set is left alone.
func (s *system) Draining(_ context.Context, c *driver.Cluster, node driver.Node, draining bool) error {
	if _, err := s.aim(c); err != nil {
		return err
	}
	all, err := s.records()
	if err != nil {
		return err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return err
	}
	key := "drain/" + node.Name
	record, recordErr := recordOf[drainRecord](all, key)
	host, hostErr := recordOf[hostRecord](all, "host/"+node.Name)
	if err := errors.Join(recordErr, hostErr); err != nil || host == nil {
		return err
	}
	flagged := slices.Contains(osdmap.BucketFlags[host.Bucket], "noout")
	starting := slices.ContainsFunc(node.Devices, func(d v1alpha1.Device) bool {
		osd := osdmap.osd(d.ID)
		return osd != nil && osd.Up == 0 && osd.In != 0 && !d.Missing
	})
	switch {
	case draining && !flagged && record == nil:
		return s.do(setRecord(key, drainRecord{Bucket: host.Bucket, Until: time.Now().Add(drainLasts).UTC()}), noOut("set", host.Bucket))
	case draining && !flagged && time.Now().Before(record.Until):
		return s.do(noOut("set", host.Bucket))
	case draining || record == nil || (starting && !record.Expired):
		return nil
	case record.Expired:
		return s.do(removeRecord(key))
	}
	return s.do(noOut("unset", record.Bucket), removeRecord(key))
}

// expireDrains also covers a node that has left Kubernetes meanwhile.
func (s *system) expireDrains() error {
	all, err := s.records()
	errs := []error{err}
	for _, node := range all.under("drain/") {
		record, err := recordOf[drainRecord](all, "drain/"+node)
		if err == nil && !record.Expired && time.Now().After(record.Until) {
			record.Expired = true
			err = s.do(noOut("unset", record.Bucket), setRecord("drain/"+node, record))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
