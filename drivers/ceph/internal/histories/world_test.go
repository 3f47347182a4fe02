package histories_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
)

const (
	clusterName = "main"
	firstPool   = "fast"
	// settlesWithin is how long the cluster gets once the faults have ended. It outlasts every timer of Keelson and Ceph.
	settlesWithin = 2 * time.Hour
)

// world is all that there is in one history.
type world struct {
	seed uint64
	rand *rand.Rand
	// wrap, if set, stands between the core and the driver.
	wrap func(*world, cephSystem) cephSystem

	// forged holds, by prefix, the answers that the driver gets in place of Ceph's.
	forged map[string]string

	// mu is held by a goroutine of the operator that touches the world. The history's own is waiting then.
	mu         sync.Mutex
	api        *store
	ceph       *sim.Cluster
	machines   []*machine
	containers map[string]*container
	zones      bool
	// homes holds the machine of each device that there has been.
	homes map[string]*machine

	// operator is nil while none runs, which lasts until operatorReturns.
	operator        *operator
	operatorReturns time.Time
	// armed holds what is to happen after some more of the operator's writes.
	armed []trap
	// answerLost makes the next write to Ceph time out, although it is carried out. writeRefused makes the next
	// write to Kubernetes fail.
	answerLost, writeRefused bool
	// pause is how long the last round has slept.
	pause time.Duration

	// image is the newest sound one that the administrator has asked for.
	image string
	// mayWipe holds the devices, and mayErase the Pools, that the administrator has given up.
	mayWipe, mayErase []string
	// reconciled is the spec that the running reconcile has read.
	reconciled *v1alpha1.StorageClusterSpec
	// faults is what Ceph may not yet know of the faults, and stops the same for what Keelson has stopped itself.
	faults, stops blindness
	hadNoQuorum   bool
	// changedInReconcile is true if a fault has happened in the middle of the running reconcile.
	changedInReconcile bool
	// served is true once a pool has been Ready.
	served bool
	// ran holds the last version of each daemon.
	ran map[string]string

	// abandoned ends a history that cannot end well through no fault of Keelson's.
	abandoned bool

	began time.Time
	outcome
}

// outcome is how a history has ended.
type outcome struct {
	// broken is empty if every invariant was kept.
	broken invariant
	why    string
	lines  []string
	tally  tally
	// interruptions names the daemons that were stopped while they were taking over, and had no standby.
	interruptions []string
}

// tally counts what histories have done, which shows that they have had something to judge.
type tally struct {
	Events, Deaths, Reconciles int
	// Commands, Stops and Removals are the writes to Ceph, stops of daemons and removals of OSDs that were judged.
	Commands, Stops, Removals int
	// Claims counts the times that an object said Ready or Safe.
	Claims int
	// Excused counts the outages that Keelson had a part in because Ceph had yet to notice a fault.
	Excused int
	// Abandoned counts the histories that such an outage has ended, because it has cost the quorum for good.
	Abandoned int
	// Looks counts the states in which every method that only looks has been called.
	Looks int
}

// trap is an event that waits for a number of writes.
type trap struct {
	writes int
	spring func()
}

func newWorld(seed uint64, wrap func(*world, cephSystem) cephSystem) *world {
	w := &world{
		seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), wrap: wrap, began: time.Now(),
		api: &store{tables: map[reflect.Type]*table{}}, containers: map[string]*container{},
		ran: map[string]string{}, homes: map[string]*machine{},
	}
	w.ceph = sim.New(sim.Options{Placements: 8, Backfill: oneOf(w, 10*time.Second, time.Minute, 15*time.Minute)})
	w.image, w.zones = oneOf(w, images[0], images[1], images[1], images[2]), w.rand.IntN(4) == 0
	w.api.add(&v1alpha1.StorageCluster{ObjectMeta: metav1.ObjectMeta{Name: clusterName}, Spec: v1alpha1.StorageClusterSpec{
		Driver: "ceph", Image: w.image, Storage: []v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{All: true}}},
		Profile: "Standard", DataDir: v1alpha1.DefaultDataDir, DeletionPolicy: v1alpha1.Retain,
		Network: v1alpha1.Network{Mode: oneOf(w, v1alpha1.HostNetwork, v1alpha1.HostNetwork, v1alpha1.PodNetwork), Family: "IPv4"},
	}})
	w.api.add(w.newPool(firstPool, v1alpha1.Layout{Replicas: 3}))
	w.note("a cluster of %s is applied, with the network %s", w.image, w.cluster().Spec.Network.Mode)
	return w
}

func (w *world) cluster() *v1alpha1.StorageCluster {
	return get[*v1alpha1.StorageCluster](w.api, "", clusterName)
}

func (w *world) note(format string, args ...any) {
	if w.over() {
		return
	}
	w.lines = append(w.lines, fmt.Sprintf("%8s ", time.Since(w.began).Truncate(time.Second))+fmt.Sprintf(format, args...))
}

// violate ends the history, unless it has ended.
func (w *world) violate(broken invariant, format string, args ...any) {
	if !w.over() {
		w.note("BROKEN: "+format, args...)
		w.broken, w.why = broken, fmt.Sprintf(format, args...)
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.violate(simulation, "%v", err)
	}
}

func (w *world) over() bool { return w.broken != "" || w.abandoned }

// play is a whole history: a cluster starts, things happen to it, and it has to settle.
func (w *world) play() {
	if w.rand.IntN(4) == 0 {
		w.arm(80, w.killOperator)
	}
	var disks []int
	for range oneOf(w, 3, 3, 4, 4, 5) {
		disks = append(disks, len(w.addMachine(oneOf(w, 1, 1, 2)).disks))
	}
	w.note("the nodes have %v disks", disks)
	if w.rand.IntN(3) == 0 {
		w.note("%s", w.addPool())
	}
	// Most clusters get to serve before anything else happens.
	if w.rand.IntN(10) == 0 {
		w.runFor(time.Duration(w.rand.IntN(30)) * time.Second)
	} else {
		w.settle()
	}
	for range 2 + w.rand.IntN(6) {
		for range oneOf(w, 1, 1, 1, 2) {
			w.happen(oneOf(w, faults, edits, edits))
		}
		switch w.rand.IntN(8) {
		case 0, 1:
			w.arm(oneOf(w, 6, 30), w.killOperator)
		case 2:
			w.arm(oneOf(w, 6, 30), func() { w.changedInReconcile = true; w.happen(faults) })
		}
		w.runFor(oneOf(w, 0, 3*time.Second, 10*time.Second, 40*time.Second, 40*time.Second, 3*time.Minute, 12*time.Minute, 35*time.Minute))
	}
	w.repair()
	w.settle()
	w.checkRest()
}

// end lets the last goroutines of the driver and of the controllers return.
func (w *world) end() {
	if w.abandoned {
		w.tally.Abandoned++
	}
	if w.operator != nil {
		w.operator.bury()
	}
	time.Sleep(time.Hour)
}

func (w *world) arm(within int, spring func()) {
	w.armed = append(w.armed, trap{w.rand.IntN(within), spring})
}

func (w *world) countWrite() {
	var sprung []trap
	w.armed = slices.DeleteFunc(w.armed, func(t trap) bool {
		if t.writes == 0 {
			sprung = append(sprung, t)
		}
		return t.writes == 0
	})
	for i := range w.armed {
		w.armed[i].writes--
	}
	for _, t := range sprung {
		t.spring()
	}
}

// killOperator leaves it to the round to bury the operator, once its reconcile has returned.
func (w *world) killOperator() { w.killOperatorFor(oneOf(w, 0, 0, 20*time.Second, 3*time.Minute)) }

func (w *world) killOperatorFor(away time.Duration) {
	w.note("the operator dies, for %s", away)
	w.tally.Deaths++
	w.operator.stop()
	w.operatorReturns = time.Now().Add(away)
}

// round lets everybody act once, and then lets time pass: seconds while things change, and ever more while they do not.
func (w *world) round(until time.Time) {
	edits, writes := w.api.edits, w.ceph.Writes()
	w.watchQuorum()
	w.runNodes()
	w.runPods()
	if w.operator == nil && !time.Now().Before(w.operatorReturns) {
		w.startOperator()
	}
	if w.operator != nil {
		w.reconciled = &w.cluster().Spec
		if w.operator.reconcileDue(); w.operator.ctx.Err() != nil {
			w.operator.bury()
		}
	}
	w.runNodes()
	w.runPods()
	if unknown := w.ceph.Unknown(); len(unknown) > 0 {
		w.violate(simulation, "these commands are not simulated: %q", unknown)
	}
	if w.api.edits != edits || w.ceph.Writes() != writes {
		w.pause = time.Duration(oneOf(w, 1, 2, 4, 6, 6, 8)) * time.Second
	} else {
		w.pause = min(3*w.pause, 4*time.Minute)
	}
	if w.operator == nil {
		w.pause = max(time.Until(w.operatorReturns)/4, time.Second)
	}
	time.Sleep(min(w.pause, time.Until(until)))
}

func (w *world) runFor(d time.Duration) {
	w.pause = time.Second
	for until := time.Now().Add(d); !w.over() && time.Now().Before(until); {
		w.round(until)
	}
}

func (w *world) settle() {
	w.pause = time.Second
	until := time.Now().Add(settlesWithin)
	for rounds := 0; !w.over(); rounds++ {
		w.fillVacancies()
		if w.round(until); w.isSettled() {
			return
		}
		if rounds > 600 || !time.Now().Before(until) {
			w.violate(convergence, "it has not settled:\n%s", w.unsettled())
		}
	}
}

func (w *world) isSettled() bool { return w.operator != nil && w.unsettled() == "" }

// checkRest gives what was under way a minute to end. After that, a new operator must find nothing to write to Ceph.
func (w *world) checkRest() {
	if w.over() {
		return
	}
	w.note("the cluster has settled")
	for range 3 {
		writes := w.ceph.Writes()
		time.Sleep(time.Minute)
		if w.round(time.Now()); w.ceph.Writes() == writes && w.isSettled() {
			return
		}
		w.settle()
	}
	w.violate(convergence, "it does not stay at rest")
}

func (o outcome) String() string { return strings.Join(o.lines, "\n") }
