package histories_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/managers"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
	"keelson.dev/keelson/internal/budget"
	"keelson.dev/keelson/kit"
)

// invariant is a promise that every history keeps. Each is judged by the simulation's truth, not by Ceph's maps.
type invariant string

const (
	quorum       invariant = "Keelson never costs the quorum"
	availability invariant = "Keelson never stops a copy that the data cannot do without"
	lastCopy     invariant = "Keelson never costs the last copy"
	erasure      invariant = "Keelson never erases without permission"
	downgrade    invariant = "Keelson never gives a daemon an older Ceph"
	honesty      invariant = "Keelson never says Ready, Healthy or Safe untruly"
	convergence  invariant = "Keelson converges once the faults have ended"
	looking      invariant = "Looking changes nothing"
	// simulation is broken by a fault of the test itself, such as a command that is not simulated.
	simulation invariant = "The simulation can follow"
)

// Nobody can act on a fault that Ceph has yet to notice. These are the times for which one is excused, as
// docs/jobs/drain.md gives them.
const (
	monitorUnnoticed = monitors.Lease + time.Second
	// reportLag covers the peering and the report that follow any change of the OSD map.
	reportLag    = managers.ReportDelay + 2*time.Second
	osdUnnoticed = sim.HeartbeatGrace + reportLag
)

// blindness holds the times until which the loss of a monitor, of a manager or of an OSD may be unknown.
type blindness struct{ monitors, managers, osds time.Time }

func extend(until *time.Time, by time.Duration) {
	if t := time.Now().Add(by); t.After(*until) {
		*until = t
	}
}

// lose notes that a daemon has ended. An OSD that is silent is missed later than one that closes its connections.
func (b *blindness) lose(daemon string, silent bool) {
	switch kind, _, _ := strings.Cut(daemon, "."); {
	case kind == "mon":
		extend(&b.monitors, monitorUnnoticed)
	case kind == "mgr":
		extend(&b.managers, managers.BeaconGrace+2*reportLag)
	case kind == "osd" && silent:
		extend(&b.osds, osdUnnoticed)
	case kind == "osd":
		extend(&b.osds, reportLag)
	}
}

// watchQuorum starts the monitors' timers again for as long as they have no quorum.
func (w *world) watchQuorum() {
	truth := w.ceph.Truth()
	// A new monitor counts against the majority for a moment before it votes, which can fall between two looks.
	lost, ago := !truth.HasQuorum(), time.Since(truth.Regained)
	if lost || w.hadNoQuorum {
		ago = 0
	}
	for _, b := range []*blindness{&w.faults, &w.stops} {
		extend(&b.osds, osdUnnoticed+time.Second-ago)
		extend(&b.managers, managers.BeaconGrace+2*reportLag-ago)
	}
	w.hadNoQuorum = lost
}

func within(until time.Time, slack time.Duration) bool { return time.Now().Before(until.Add(slack)) }

// unguarded excuses the eviction of a daemon whose node has no budget, as long as the cluster has no pool to guard.
func (w *world) unguarded(daemon string) {
	if !w.served {
		w.faults.lose(daemon, true)
	}
}

// The causes of a stop: Keelson has asked for it, or has allowed it.
const restart, eviction = "the restart of ", "the eviction of "

func (w *world) checkStop(cause, daemon string, stop func()) {
	w.tally.Stops++
	before := w.ceph.Truth()
	if kind, _, _ := strings.Cut(daemon, "."); slices.Contains(before.TakingOver, daemon) &&
		!slices.ContainsFunc(before.Standbys, func(other string) bool { return strings.HasPrefix(other, kind) }) {
		w.interruptions = append(w.interruptions, daemon)
	}
	stop()
	// A permission to drain lasts a few seconds, during which a node can be lost.
	w.compare(cause+daemon, before, w.ceph.Truth(), budget.Lasts)
	w.stops.lose(daemon, false)
	w.watchQuorum()
}

// checkEffect judges any other thing that Keelson does.
func (w *world) checkEffect(what string, do func()) (before, after sim.Truth) {
	before = w.ceph.Truth()
	do()
	after = w.ceph.Truth()
	w.compare(what, before, after, 0)
	return before, after
}

func (w *world) compare(what string, before, after sim.Truth, slack time.Duration) {
	// A single monitor has to restart some time, and no moment is better than another. It need not be drained.
	noneToSpare := len(before.Monitors) == 1 && strings.HasPrefix(what, restart)
	// A monitor that does not serve gets an edit at once, and its election can end between that decision and the stop.
	noneToLose := time.Since(before.Regained) < time.Second && strings.HasPrefix(what, restart)
	if before.Elected && !after.HasQuorum() && !noneToSpare && !noneToLose {
		if within(w.faults.monitors, slack) {
			w.tally.Excused++
			// With a monitor removed beside one that has just been destroyed, only `keelson recover quorum` can help.
			w.abandoned = w.abandoned || !w.storesBesides(nil) && len(after.Monitors) < len(before.Monitors)
		} else {
			w.violate(quorum, "%s has left %d of the monitors %v running", what, after.Running(after.Monitors), after.Monitors)
		}
	}
	was := map[string]sim.Group{}
	for _, g := range before.Groups {
		was[g.ID] = g
	}
	for _, g := range after.Groups {
		old, existed := was[g.ID]
		switch {
		case !existed:
		case g.Lost() && !old.Lost():
			w.violate(lastCopy, "%s has destroyed placement group %s of %s, which had its copies on %v", what, g.ID, g.Pool, old.Copies)
		case g.MinSize > old.MinSize:
			// A layout with more copies needs more of them to serve. The manager hears of the result as late as of a fault.
			extend(&w.faults.osds, reportLag)
		case !isKnownToServe(before, old, slack) || after.CanServe(g) || (mustPause(before, old) && !strings.HasPrefix(what, eviction)):
		case within(w.faults.osds, slack):
			w.tally.Excused++
			return
		default:
			w.violate(availability, "%s has stopped placement group %s of %s, which needs %d of its copies %v", what, g.ID, g.Pool, g.MinSize, old.Copies)
		}
	}
}

// isKnownToServe is false of a placement group that has come back too recently for the manager to have heard
// of it when Keelson asked, which can have been as long ago as slack.
func isKnownToServe(t sim.Truth, g sim.Group, slack time.Duration) bool {
	return t.CanServe(g) && time.Since(g.Stopped) > managers.ReportDelay+slack
}

// mustPause is true of a placement group that is whole and has no copy to spare, so that no later moment is better.
func mustPause(t sim.Truth, g sim.Group) bool {
	return g.Size <= g.MinSize && t.Running(g.Copies) >= g.Size
}

// mayRebuildInPlace is true if no data is known to lack a copy, and some would have too few hosts without the OSD.
func (w *world) mayRebuildInPlace(t sim.Truth, osd sim.OSD) bool {
	hosts := map[string]bool{}
	for _, other := range t.OSDs {
		if other.Name != osd.Name && other.In && other.Weight > 0 {
			hosts[other.Host] = true
		}
	}
	return slices.ContainsFunc(t.Groups, func(g sim.Group) bool { return g.Size > len(hosts) }) &&
		(within(w.faults.osds, 0) || !slices.ContainsFunc(t.Groups, func(g sim.Group) bool { return len(g.Copies) < g.Size }))
}

// checkCommand also asks whether what a command has removed was given up by the administrator.
func (w *world) checkCommand(command string, send func()) {
	w.tally.Commands++
	before, after := w.checkEffect(command, send)
	for _, osd := range before.OSDs {
		if slices.ContainsFunc(after.OSDs, func(o sim.OSD) bool { return o.Disk == osd.Disk }) {
			continue
		}
		w.tally.Removals++
		m, d := w.findDisk(osd.Disk)
		action := w.reconciled.RetireActionFor(m.name, osd.Disk)
		if action == "" {
			w.violate(erasure, "%s has removed %s, which spec.retire does not list", command, osd.Name)
			continue
		}
		// The permission is to move the data off first, unless the disk is dead as docs/jobs/shrink.md defines it.
		dead := d == nil || get[*v1alpha1.Disk](w.api, "", d.name) == nil || time.Since(osd.DownSince) >= sim.DownOutInterval
		needed := func(g sim.Group) bool { return slices.Contains(g.Copies, osd.Name) && len(g.Copies) <= g.Size }
		if !dead && slices.ContainsFunc(before.Groups, needed) && (action != v1alpha1.RetireRebuild || !w.mayRebuildInPlace(before, osd)) {
			w.violate(erasure, "%s has removed %s with its data, after %s down", command, osd.Name, time.Since(osd.DownSince))
		}
	}
	for _, g := range before.Groups {
		owner, _, _ := strings.Cut(g.Pool, ".")
		if !slices.Contains(w.mayErase, owner) && !slices.ContainsFunc(after.Groups, func(other sim.Group) bool { return other.Pool == g.Pool }) {
			w.violate(erasure, "%s has deleted the pool %s", command, g.Pool)
		}
	}
	if len(after.Monitors) < len(before.Monitors) {
		w.watchQuorum()
	}
}

func (w *world) checkVersion(d process.Daemon) {
	name := d.Name + d.Disk
	if d.Version < w.ran[name] && !strings.HasPrefix(name, "mgr") {
		w.violate(downgrade, "%s has run %s, and is started with %s", d.Name, w.ran[name], d.Version)
	}
	w.ran[name] = d.Version
}

// checkStatus judges what an object says of itself, just after its reconcile.
func (w *world) checkStatus(j job) {
	switch j.controller {
	case "storagecluster":
		w.checkCluster(w.cluster())
	case "storagenode":
		if node := get[*v1alpha1.StorageNode](w.api, "", j.Name); node != nil {
			w.checkNode(node)
		}
	case "pool":
		if pool := get[*v1alpha1.Pool](w.api, "", j.Name); pool != nil {
			w.checkData(pool)
		}
	case "filesystem":
		if fs := get[*v1alpha1.Filesystem](w.api, "", j.Name); fs != nil {
			w.checkData(fs)
		}
	}
}

// mayNotKnowOfOSDs is true while Ceph may not have noticed that an OSD has ended, whatever the cause.
func (w *world) mayNotKnowOfOSDs() bool { return within(w.faults.osds, 0) || within(w.stops.osds, 0) }

// mayNotKnowOfGroups is also true while the monitors repeat the last report of a manager that they have yet to miss.
func (w *world) mayNotKnowOfGroups() bool {
	return w.mayNotKnowOfOSDs() || within(w.faults.managers, 0) || within(w.stops.managers, 0)
}

func (w *world) checkCluster(cluster *v1alpha1.StorageCluster) {
	if !kit.IsTrue(cluster, v1alpha1.ConditionReady) {
		return
	}
	w.tally.Claims++
	truth := w.ceph.Truth()
	osdRuns := func(o sim.OSD) bool { return truth.Versions[o.Name] != "" }
	if !truth.HasQuorum() && !w.changedInReconcile {
		w.violate(honesty, "the cluster is Ready without a quorum")
	}
	if w.mayNotKnowOfOSDs() {
		return
	}
	if !slices.ContainsFunc(truth.OSDs, osdRuns) {
		w.violate(honesty, "the cluster is Ready with no OSD running")
	}
	if kit.Condition(cluster, v1alpha1.ConditionDegraded).Reason != "Healthy" || cluster.Status.Health != "HEALTH_OK" {
		return
	}
	if truth.Running(truth.Monitors) < len(truth.Monitors) && !within(w.faults.monitors, 0) && !within(w.stops.monitors, 0) {
		w.violate(honesty, "the cluster is Healthy while %d of the monitors %v run", truth.Running(truth.Monitors), truth.Monitors)
	}
	for _, g := range truth.Groups {
		if g.Made && truth.Running(g.Copies) < len(g.Copies) && !truth.CanServe(g) {
			w.violate(honesty, "the cluster is Healthy while placement group %s of %s cannot serve", g.ID, g.Pool)
		}
	}
}

func (w *world) checkData(obj kit.Object) {
	if !kit.IsTrue(obj, v1alpha1.ConditionReady) {
		return
	}
	if !w.served {
		for _, node := range all[*v1alpha1.StorageNode](w.api) {
			if node.DeletionTimestamp == nil && get[*policyv1.PodDisruptionBudget](w.api, v1alpha1.Namespace, node.Name) == nil {
				w.violate(quorum, "%s is Ready while nothing guards %s against a drain", obj.GetName(), node.Spec.Node)
			}
		}
	}
	w.served = true
	w.tally.Claims++
	if w.mayNotKnowOfGroups() || w.changedInReconcile {
		return
	}
	truth := w.ceph.Truth()
	if !truth.HasQuorum() {
		w.violate(honesty, "%s is Ready without a quorum", obj.GetName())
	}
	for _, g := range truth.Groups {
		if owner, _, _ := strings.Cut(g.Pool, "."); owner == obj.GetName() && !truth.CanServe(g) {
			w.violate(honesty, "%s is Ready while placement group %s cannot serve: it needs %d of its copies %v", owner, g.ID, g.MinSize, g.Copies)
		}
	}
}

func (w *world) checkNode(node *v1alpha1.StorageNode) {
	m := w.machine(node.Spec.Node)
	daemons := w.daemonsOn(m)
	if kit.IsTrue(node, v1alpha1.ConditionReady) && !w.mayNotKnowOfOSDs() {
		w.tally.Claims++
		for _, osd := range w.ceph.Truth().OSDs {
			leaves := w.cluster().Spec.RetireActionFor(m.name, osd.Disk) != ""
			if on, _ := w.findDisk(osd.Disk); on == m && !leaves && !slices.Contains(daemons, osd.Name) {
				w.violate(honesty, "%s is Ready while %s does not run", node.Name, osd.Name)
			}
		}
	}
	if kit.Condition(node, v1alpha1.ConditionDrainable).Reason != "Safe" || len(daemons) == 0 || w.changedInReconcile {
		return
	}
	w.tally.Claims++
	truth := w.ceph.Truth()
	if truth.HasQuorum() && !truth.HasQuorum(daemons...) && !within(w.faults.monitors, 0) {
		w.violate(honesty, "%s is Safe to drain, but the monitors %v need %v", node.Name, truth.Monitors, daemons)
	}
	for _, g := range truth.Groups {
		if g.Size > 1 && isKnownToServe(truth, g, 0) && !truth.CanServe(g, daemons...) && !within(w.faults.osds, 0) {
			w.violate(honesty, "%s is Safe to drain, but placement group %s of %s, with its copies %v, needs %v", node.Name, g.ID, g.Pool, g.Copies, daemons)
		}
	}
}

// unsettled says what is not yet as the spec asks, or nothing.
func (w *world) unsettled() string {
	var objects []kit.Object
	for _, t := range w.api.tables {
		for _, obj := range t.objects {
			switch obj.(type) {
			case *v1alpha1.StorageCluster, *v1alpha1.StorageNode, *v1alpha1.Pool, *v1alpha1.Filesystem, *v1alpha1.ClientKey:
				objects = append(objects, obj.(kit.Object))
			}
		}
	}
	var open []string
	for _, obj := range objects {
		busy := kit.IsTrue(obj, v1alpha1.ConditionReconciling) || kit.IsTrue(obj, v1alpha1.ConditionStalled) || kit.IsTrue(obj, v1alpha1.ConditionDegraded)
		if status := obj.CommonStatus(); busy || !kit.IsTrue(obj, v1alpha1.ConditionReady) || status.ObservedGeneration != obj.GetGeneration() {
			text := resourceOf(obj).Resource + " " + obj.GetName()
			for _, c := range status.Conditions {
				text += fmt.Sprintf("\n\t%s=%s %s %s", c.Type, c.Status, c.Reason, c.Message)
			}
			open = append(open, text)
		}
	}
	slices.Sort(open)
	return strings.Join(append(open, w.unsettledInCeph()...), "\n")
}

func (w *world) unsettledInCeph() (open []string) {
	truth, spec := w.ceph.Truth(), &w.cluster().Spec
	unless := func(settled bool, format string, args ...any) {
		if !settled {
			open = append(open, fmt.Sprintf(format, args...))
		}
	}
	monitors := int(spec.Ceph.Monitors.Count)
	unless(len(truth.Monitors) == monitors || (monitors == 0 && len(truth.Monitors) >= 3), "the monitors are %v", truth.Monitors)
	unless(truth.Running(truth.Monitors) == len(truth.Monitors), "not all of the monitors %v run", truth.Monitors)
	unless(truth.Running([]string{"mgr.a", "mgr.b"}) == 2, "not both managers run")
	unless(len(truth.Flags) == 0, "flags are left: %v", truth.Flags)
	for _, d := range all[*appsv1.Deployment](w.api) {
		c := w.containers[d.Name]
		unless(c != nil && truth.Versions[c.daemon] == versionOf(spec.Image), "%s does not run %s", d.Name, spec.Image)
	}
	unless(strings.Contains(process.VersionLine(versionOf(spec.Image)), truth.Release), "the OSD map requires %s", truth.Release)
	for _, g := range truth.Groups {
		unless(g.Clean, "placement group %s of %s has its copies on %v", g.ID, g.Pool, g.Copies)
		if pool := get[*v1alpha1.Pool](w.api, "", g.Pool); pool != nil && pool.Spec.Replicas > 0 {
			unless(g.Size == int(pool.Spec.Replicas), "the pool %s has %d copies", g.Pool, g.Size)
		}
	}
	for _, m := range w.machines {
		unless(!spec.RetiresNode(m.name) || len(w.daemonsOn(m)) == 0 || w.onlyServers(m), "%s is retired, and runs %v", m.name, w.daemonsOn(m))
		for _, d := range m.disks {
			var osd sim.OSD
			var action v1alpha1.RetireAction
			if d.label != nil {
				action = spec.RetireActionFor(m.name, d.label.DeviceID)
				if i := slices.IndexFunc(truth.OSDs, func(o sim.OSD) bool { return o.Disk == d.label.DeviceID }); i >= 0 {
					osd = truth.OSDs[i]
				}
			}
			switch {
			case action != "":
				unless(osd.Name == "", "%s is retired, and is still %s", d.name, osd.Name)
				unless(action != v1alpha1.RetireWipe || d.pulled || m.lost, "%s has not been wiped", d.name)
			case !d.foreign && !d.pulled && !spec.RetiresNode(m.name):
				unless(osd.Up && osd.In && osd.Host == m.name && osd.Weight == 1, "%s is %+v", d.name, osd)
			}
		}
	}
	return open
}

// onlyServers is true of a machine that runs nothing but metadata servers, which Kubernetes places where it likes.
func (w *world) onlyServers(m *machine) bool {
	return !slices.ContainsFunc(w.daemonsOn(m), func(name string) bool { return !strings.HasPrefix(name, "mds.") })
}
