package histories_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/scrubs"
	"keelson.dev/keelson/kit"
)

// These are the faults that histories, and chaos in the lab, have found. Each is kept as a script and not as its seed, because a seed gives
// another history as soon as the operator reconciles once more or less.

// start brings up a cluster with one disk on each node.
func (w *world) start(nodes int, image string) {
	w.image, w.zones = image, false
	w.ceph = sim.New(sim.Options{Recovery: time.Minute, Backfill: 2 * time.Minute})
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Image = image })
	for range nodes {
		w.addMachine(1)
	}
	w.settle()
}

// script plays a history that has to end well.
func script(t *testing.T, play func(*world)) {
	t.Helper()
	result := run(t, 1, nil, func(w *world) {
		play(w)
		w.repair()
		w.settle()
	})
	if result.broken != "" {
		t.Fatalf("%s\nit breaks %q: %s", result, result.broken, result.why)
	}
}

// interrupted plays a script once for each of the operator's writes, and has the operator die before that write.
func interrupted(t *testing.T, play func(w *world, dieLater func())) {
	t.Helper()
	for writes, died := 0, true; died; writes++ {
		died = false
		script(t, func(w *world) {
			play(w, func() {
				w.armed = []trap{{writes, func() { died = true; w.killOperatorFor(time.Minute) }}}
			})
		})
	}
}

// runUntil stops early when the operator dies.
func (w *world) runUntil(done func() bool) {
	for limit := time.Now().Add(time.Hour); !w.over() && w.operator != nil && !done(); {
		if w.runFor(time.Second); time.Now().After(limit) {
			w.violate(simulation, "the script has waited for an hour")
		}
	}
}

// An OSD that came up before the operator had put it in the CRUSH map was taken for one that somebody had taken out.
func TestANewOSDGetsItsPlaceWhereverTheOperatorDies(t *testing.T) {
	t.Parallel()
	interrupted(t, func(w *world, dieLater func()) {
		w.start(3, images[1])
		d := w.machines[0].addDisk()
		dieLater()
		w.runUntil(func() bool { return w.ceph.Runs(w.osdOf(d)) })
		w.armed = nil
		w.runFor(time.Minute)
	})
}

// An OSD whose dismissal was cut short and then withdrawn stayed down and out, and one that was destroyed kept noup.
func TestADismissalCanBeWithdrawnWhereverTheOperatorDies(t *testing.T) {
	t.Parallel()
	interrupted(t, func(w *world, dieLater func()) {
		w.start(3, images[1])
		d := w.machines[0].disks[0]
		w.pull(d)
		w.runFor(time.Minute)
		w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: v1alpha1.RetireReplace})
		dieLater()
		w.runUntil(func() bool { return w.osdOf(d) == "" })
		w.armed = nil
		w.withdrawRetirement()
		w.runFor(2 * time.Minute)
		if flags := w.ceph.Truth().Flags; len(flags) > 0 {
			w.violate(convergence, "flags are left: %v", flags)
		}
	})
}

// Ceph's ok-to-stop overlooks an OSD that is catching up, and in 20.2.4 any that is not its placement group's last.
func TestANodeThatHasJustReturnedIsNotSafeWhileAnotherIsDown(t *testing.T) {
	t.Parallel()
	for _, image := range images[:2] {
		script(t, func(w *world) {
			w.start(4, image)
			w.pull(w.machines[3].disks[0])
			w.runFor(time.Minute)
			w.pull(w.machines[2].disks[0])
			w.runFor(time.Minute)
			w.machines[3].disks[0].pulled, w.machines[3].draining = false, true
			w.runFor(20 * time.Second)
			w.setCordon(w.machines[3], true)
			w.runFor(3 * time.Minute)
		})
	}
}

// Ceph does not note when an OSD has crashed, so one that was away for seconds passed for dead.
func TestAnOSDThatCrashesIsNotReplacedAsDead(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		d := w.machines[0].disks[0]
		w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: v1alpha1.RetireReplace})
		w.kill(w.osdOf(d), false)
		w.runFor(time.Minute)
		if !slices.Contains(w.daemonsOn(w.machines[0]), w.osdOf(d)) {
			w.violate(erasure, "the OSD has not come back")
		}
	})
}

// A monitor was removed although the drain of another's node had been allowed, which left one of two.
func TestNoMonitorIsRemovedDuringADrainThatNeedsIt(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		w.setCordon(w.machines[0], true)
		w.runFor(10 * time.Second)
		w.machines[0].draining = true
		w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Ceph.Monitors.Count = 1 })
		w.runFor(time.Minute)
	})
}

// A monitor was restarted while there were two, in the middle of the replacement of the third.
func TestNoMonitorRestartsWhileThereAreTwo(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(4, images[1])
		w.switchOff(w.machines[2])
		w.runUntil(func() bool { return len(w.ceph.Truth().Monitors) == 2 })
		w.switchOff(w.machines[3])
		w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
			spec.Annotations = map[string]v1alpha1.Metadata{"mon": {"edited": "true"}}
		})
		w.runFor(time.Minute)
	})
}

// The placement groups whose primary had just stopped were stale, and so were passed over when a drain was judged.
func TestNoNodeIsSafeJustAfterAnOSDElsewhereHasStopped(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(5, images[1])
		for _, m := range w.machines {
			w.ceph.Stop(w.osdOf(m.disks[0]))
			w.stops.lose("osd", false)
			for _, other := range w.machines {
				w.operator.enqueue(job{"storagenode", reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w.storageNode(other))}}, 0)
			}
			w.runFor(3 * time.Minute)
		}
	})
}

// Ceph 20.2.4 let a node go that had one of the two complete chunks of a placement group whose third was catching up.
func TestNoNodeIsSafeWhileItsPlacementGroupsRecover(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.api.add(w.newPool("coded", v1alpha1.Layout{ErasureCoded: &v1alpha1.ErasureCoding{DataChunks: 2, CodingChunks: 1}}))
		w.start(12, images[1])
		for _, m := range w.machines[:4] {
			w.kill(w.osdOf(m.disks[0]), false)
			// The rounds of each wait start close together, so the second looks at the OSD just after its return.
			w.runFor(40 * time.Second)
			w.runFor(2 * time.Minute)
		}
	})
}

// A monitor was restarted while Ceph still counted another, whose node had been drained and uncordoned at once.
func TestNoMonitorRestartsJustAfterADrain(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		m := w.machines[0]
		isMonitor := func(name string) bool { return strings.HasPrefix(name, "mon.") }
		w.setCordon(m, true)
		m.draining = true
		w.runUntil(func() bool { return !slices.ContainsFunc(w.daemonsOn(m), isMonitor) })
		// Its new pod is slow to start.
		w.setCordon(m, false)
		for _, c := range w.containers {
			c.notBefore = time.Now().Add(time.Minute)
		}
		w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
			spec.Annotations = map[string]v1alpha1.Metadata{"mon": {"edited": "true"}}
		})
		w.runFor(time.Minute)
	})
}

// No history is without a pool, so this one is written out.
func TestAnEmptyClusterBlocksNoDrain(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.api.remove(get[*v1alpha1.Pool](w.api, "", firstPool))
		w.start(3, images[1])
		if budgets := all[*policyv1.PodDisruptionBudget](w.api); len(budgets) > 0 {
			w.violate(convergence, "%d of 3 nodes have a budget", len(budgets))
		}
	})
}

// A disk that died before its StorageNode had recorded it left an OSD that nothing named.
func TestANewDiskIsRememberedWhereverTheOperatorDies(t *testing.T) {
	t.Parallel()
	interrupted(t, func(w *world, dieLater func()) {
		w.start(3, images[1])
		m := w.machines[0]
		d := m.addDisk()
		dieLater()
		w.runUntil(func() bool { return w.ceph.Runs(w.osdOf(d)) })
		if w.armed = nil; w.osdOf(d) != "" && len(w.storageNode(m).Status.Devices) != 2 {
			w.violate(honesty, "%s has a device that its StorageNode does not list", w.osdOf(d))
		}
	})
}

// An OSD could not be retired if its disk was dead and its StorageNode had been made anew.
func TestAnOSDThatNoNodeListsCanBeRetired(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(4, images[1])
		m := w.machines[0]
		w.pull(m.disks[0])
		m.disks[0].dead = true
		w.runFor(time.Minute)
		edit(w.api, w.storageNode(m), func(s *v1alpha1.StorageNode) { s.Status.Devices = nil })
	})
}

// With no manager to ask, a Pool was Ready although OSDs that were down and out had its only copies.
func TestAPoolIsNotReadyForWantOfAManager(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.api.add(w.newPool("pair", v1alpha1.Layout{Replicas: 2}))
		w.start(8, images[1])
		truth := w.ceph.Truth()
		holders := truth.Groups[slices.IndexFunc(truth.Groups, func(g sim.Group) bool { return g.Pool == "pair" })].Copies
		for _, m := range w.machines {
			if slices.Contains(holders, w.osdOf(m.disks[0])) {
				w.pull(m.disks[0])
			}
		}
		w.runFor(sim.DownOutInterval + time.Minute)
		for _, id := range []string{"a", "b"} {
			w.kill("mgr."+id, false)
			c := w.containers["main-mgr-"+id]
			c.exit("")
			c.notBefore = time.Now().Add(5 * time.Minute)
		}
		w.runFor(4 * time.Minute)
	})
}

// A reconcile that ended before it had asked Ceph left the last answer standing.
func TestANodeThatIsNotCheckedIsNotSafe(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		m := w.machines[0]
		m.addDisk()
		w.runUntil(func() bool { return len(w.storageNode(m).Status.Devices) == 2 })
		if kit.IsTrue(w.storageNode(m), v1alpha1.ConditionDrainable) {
			w.violate(honesty, "%s is Safe to drain after a reconcile that only recorded its new disk", m.name)
		}
	})
}

// The fourth bad copy of a placement group in one day was left as it was, although each repair had worked. So was any
// bad copy of a snapshot's object.
func TestEveryBadCopyIsRepaired(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		for turn := range 6 {
			w.ceph.FindBadCopy(w.ceph.Truth().Groups[0].ID, scrubs.BadCopy{OSD: turn % 3, InSnapshot: turn == 5})
			if w.runFor(5 * time.Minute); len(w.ceph.BadCopies()) > 0 {
				w.violate(convergence, "bad copy %d has not been repaired", turn+1)
			}
		}
	})
}

// An object that was written to while its primary's copy was being repaired stayed unfound, and its volume hung.
func TestAnObjectInUseIsRepairedWhereverTheOperatorDies(t *testing.T) {
	t.Parallel()
	interrupted(t, func(w *world, dieLater func()) {
		w.start(3, images[1])
		group := w.ceph.Truth().Groups[0].ID
		w.ceph.FindBadCopy(group, scrubs.BadCopy{OSD: 2, InUse: true})
		dieLater()
		w.runUntil(func() bool { return len(w.ceph.BadCopies()) == 0 })
		w.armed = nil
		if w.runFor(5 * time.Minute); len(w.ceph.BadCopies()) > 0 {
			w.violate(convergence, "the copy has not been repaired: %+v", w.ceph.BadCopies())
		}
	})
}

// A standby that was taking over from a restarted daemon counted as down, and so was restarted at once too.
func TestAStandbyTakesOverBeforeItIsRestarted(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mgr", "mds"} {
		script(t, func(w *world) {
			w.start(3, images[1])
			w.api.add(newFilesystem("files"))
			w.settle()
			// The daemons restart in the same order each time, so one of the edits begins with the active one.
			for _, edit := range []v1alpha1.MetadataValue{"first", "second"} {
				w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
					spec.Annotations = map[string]v1alpha1.Metadata{kind: {"edit": edit}}
				})
				w.settle()
			}
			if len(w.interruptions) > 0 {
				w.violate(availability, "%v stopped while taking over, with no standby", w.interruptions)
			}
		})
	}
}

// An OSD that was listed for a rebuild before it had its weight never got any, and every rebuild waited for it to serve.
func TestAnOSDIsRebuiltBeforeItHasServed(t *testing.T) {
	t.Parallel()
	script(t, func(w *world) {
		w.start(3, images[1])
		d := w.machines[0].addDisk()
		w.runUntil(func() bool { return w.osdOf(d) != "" })
		w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: v1alpha1.RetireRebuild})
	})
}
