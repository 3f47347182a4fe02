package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// leavingRecord keeps an OSD's weight while its data moves off, in case the request is withdrawn.
type leavingRecord struct {
	UUID   string     `json:"uuid"`
	Weight link.Float `json:"weight"`
}

// vacancyRecord keeps the ID of a replaced OSD for the next new device on its node.
type vacancyRecord struct {
	Node string `json:"node"`
	// UUID is the old device's.
	UUID string `json:"uuid"`
	// UpFrom stays the OSD's until the new device has been up.
	UpFrom int `json:"upFrom"`
}

func leavingKey(osd int) string { return fmt.Sprint("leaving/", osd) }
func vacancyKey(osd int) string { return fmt.Sprint("vacancy/", osd) }

// leaver is an OSD that spec.retire lists.
type leaver struct {
	*osdInfo
	node    string
	replace bool
}

// needsRoom is false for a dead disk that is being replaced: its copies are made anew on its successor.
func (l leaver) needsRoom() bool { return l.Up != 0 || !l.replace }

// Retire implements driver.Retirer.
func (s *system) Retire(_ context.Context, c *driver.Cluster, nodes []driver.Node) (removed []string, err error) {
	if _, err := s.aim(c); err != nil {
		return nil, err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return nil, err
	}
	removed = []string{}
	var leavers []leaver
	for _, node := range nodes {
		for _, device := range node.Devices {
			action, osd := c.Spec.RetireActionFor(node.Name, device.ID), osdmap.osd(device.ID)
			if osd == nil && (device.Formatted || action != "") {
				removed = append(removed, device.ID)
			} else if osd != nil && action != "" {
				leavers = append(leavers, leaver{osd, node.Name, action == v1alpha1.RetireReplace})
			}
		}
	}
	if err := s.settleRecords(c, osdmap, leavers); err != nil || len(leavers) == 0 {
		return removed, err
	}
	return removed, s.moveOff(leavers)
}

// settleRecords undoes what has been withdrawn, and drops the records that have served their purpose.
func (s *system) settleRecords(c *driver.Cluster, osdmap *osdMap, leavers []leaver) error {
	all, err := s.records()
	if err != nil {
		return err
	}
	var commands []link.Command
	for _, number := range slices.Concat(all.under("leaving/"), all.under("vacancy/")) {
		id, _ := strconv.Atoi(number)
		osd := osdmap.numbered(id)
		leaving, leavingErr := recordOf[leavingRecord](all, leavingKey(id))
		vacancy, vacancyErr := recordOf[vacancyRecord](all, vacancyKey(id))
		if err := errors.Join(leavingErr, vacancyErr); err != nil {
			return err
		}
		if slices.ContainsFunc(leavers, func(l leaver) bool { return l.ID == id }) {
			continue
		}
		if leaving != nil {
			if osd != nil && osd.UUID == leaving.UUID {
				commands = append(commands, reweight(id, leaving.Weight))
			}
			commands = append(commands, removeRecord(leavingKey(id)))
		}
		switch {
		case vacancy == nil:
		case osd == nil || osd.UUID == vacancy.UUID || osd.UpFrom != vacancy.UpFrom:
			commands = append(commands, removeRecord(vacancyKey(id)))
		case osd.destroyed() && c.Spec.RetireActionFor(vacancy.Node, vacancy.UUID) == v1alpha1.RetireRemove:
			commands = append(commands, link.Command{Prefix: "osd purge-actual", ID: &id, Sure: true})
		}
	}
	crush, err := s.crushMap()
	if err != nil {
		return err
	}
	for _, node := range slices.DeleteFunc(all.under("host/"), func(node string) bool { return !c.Spec.RetiresNode(node) }) {
		host, err := recordOf[hostRecord](all, "host/"+node)
		if err != nil {
			return err
		}
		if bucket := crush.bucket(host.Bucket); bucket == nil || len(bucket.Items) == 0 {
			commands = append(commands, link.Command{Prefix: "osd crush rm", Name: host.Bucket}, removeRecord("host/"+node), removeRecord("drain/"+node))
		}
	}
	return s.do(commands...)
}

func reweight(osd int, weight link.Float) link.Command {
	return link.Command{Prefix: "osd crush reweight", Name: fmt.Sprint("osd.", osd), Weight: &weight}
}

func (s *system) moveOff(leavers []leaver) error {
	osdmap, osdErr := s.osdMap()
	crush, crushErr := s.crushMap()
	fill, fillErr := s.osdFill()
	if err := cmp.Or(osdErr, crushErr, fillErr); err != nil {
		return err
	}
	if slices.ContainsFunc(leavers, func(l leaver) bool { return l.Up == 0 }) {
		pgs, err := s.pgStates()
		if err = cmp.Or(err, checkLastCopies(leavers, pgs, osdmap.Pools)); err != nil {
			return err
		}
	}
	var movers []int
	for _, l := range leavers {
		if l.needsRoom() {
			movers = append(movers, l.ID)
		}
	}
	refusal := checkRoom(movers, osdmap, crush, fill)
	if refusal == nil && len(movers) > 0 {
		if err := s.narrowManagerPool(crush.without(movers)); err != nil {
			return err
		}
	}
	errs := []error{refusal}
	for _, l := range leavers {
		switch weight := crush.weight(l.ID); {
		case !l.needsRoom():
			errs = append(errs, s.dismiss(l))
		case refusal != nil:
		case weight > 0:
			errs = append(errs, s.do(setRecord(leavingKey(l.ID), leavingRecord{UUID: l.UUID, Weight: weight}), reweight(l.ID, 0)),
				kit.Waiting("Retiring", "Starting to move data off osd.%d", l.ID))
		default:
			errs = append(errs, s.dismissWhenEmpty(l, fill))
		}
	}
	return errors.Join(errs...)
}

func (s *system) dismissWhenEmpty(l leaver, fill *osdFill) error {
	// In JSON, a refusal is an answer and not an error.
	answer, err := link.Decode[struct {
		Safe []int `json:"safe_to_destroy"`
	}](s.mgr(link.Command{Prefix: "osd safe-to-destroy", IDs: []string{strconv.Itoa(l.ID)}}))
	if code := link.Errno(err); err != nil && code != syscall.EBUSY && code != syscall.EAGAIN {
		return err
	}
	if slices.Contains(answer.Safe, l.ID) {
		return s.dismiss(l)
	}
	status, err := s.status()
	if err != nil {
		return err
	}
	return kit.Waiting("Retiring", "Moving data off osd.%d on %s: it has %s left; %s", l.ID, l.node, plural(fill.of(l.ID).PGs, "placement group"), status.estimate())
}

func (s *status) estimate() string {
	objects := s.PGs.Misplaced + s.PGs.Degraded
	if s.PGs.ObjectsPerSecond <= 0 {
		return fmt.Sprintf("%d objects are to be copied, and there is no estimate until some have been", objects)
	}
	return fmt.Sprintf("%d objects are to be copied, in about %s", objects, time.Duration(float64(objects)/s.PGs.ObjectsPerSecond+1)*time.Second)
}

// dismiss takes an OSD out of Ceph, which only takes one that is down. Its daemon is then Gone.
func (s *system) dismiss(l leaver) error {
	name, id := fmt.Sprint("osd.", l.ID), []string{strconv.Itoa(l.ID)}
	keepDown := link.Command{Prefix: "osd set-group", Flags: "noup", Members: []string{name}}
	commands := []link.Command{keepDown, {Prefix: "osd down", IDs: id}, {Prefix: "osd out", IDs: id}}
	if l.replace {
		commands = append(commands, setRecord(vacancyKey(l.ID), vacancyRecord{Node: l.node, UUID: l.UUID, UpFrom: l.UpFrom}),
			link.Command{Prefix: "osd destroy-actual", ID: &l.ID, Sure: true})
	} else {
		commands = append(commands, link.Command{Prefix: "osd purge-actual", ID: &l.ID, Sure: true})
	}
	return cmp.Or(s.do(commands...), kit.Waiting("Retiring", "%s is leaving the cluster", name))
}
