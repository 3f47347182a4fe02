package histories_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/internal/workload"
)

// event is something that happens to a cluster. It returns what it has done, or nothing if it cannot happen now.
//
// No event destroys the last copy of anything or a majority of the monitors' stores, so every history can end well.
type event struct {
	weight int
	happen func(*world) string
}

// faults can also happen between two of the operator's writes.
var faults = []event{
	{10, (*world).powerOff}, {8, (*world).powerOn}, {3, (*world).loseNode},
	{5, (*world).pullDisk}, {4, (*world).returnDisk}, {4, (*world).killDisk},
	{5, (*world).crashDaemon}, {1, (*world).hangManager}, {1, (*world).loseStore},
	{2, (*world).loseAnswer}, {2, (*world).refuseWrite},
}

var edits = []event{
	{9, (*world).drainNode}, {2, (*world).cordon}, {6, (*world).uncordon},
	{6, (*world).retireDisk}, {5, (*world).replaceDisk}, {4, (*world).retireNode}, {3, (*world).withdrawRetirement},
	{2, (*world).addNode}, {3, (*world).insertDisk}, {2, (*world).deleteDeadNode},
	{4, (*world).upgrade}, {1, (*world).setBadImage}, {1, (*world).pauseUpgrade},
	{3, (*world).setMonitorCount}, {3, (*world).restartDaemons}, {2, (*world).setOption},
	{2, (*world).addPool}, {2, (*world).resizePool}, {5, (*world).deletePool}, {1, (*world).rotateKey},
	{2, (*world).deleteOwnedObject},
}

// happen draws events until one can happen.
func (w *world) happen(events []event) {
	total := 0
	for _, e := range events {
		total += e.weight
	}
	for {
		draw := w.rand.IntN(total)
		i := slices.IndexFunc(events, func(e event) bool { draw -= e.weight; return draw < 0 })
		if done := events[i].happen(w); done != "" {
			w.note("%s", done)
			w.tally.Events++
			w.watchQuorum()
			return
		}
	}
}

// pick returns one of the items that fit, or the zero value.
func pick[T any](w *world, items []T, fits func(T) bool) (chosen T) {
	items = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return fits != nil && !fits(item) })
	if len(items) == 0 {
		return chosen
	}
	return items[w.rand.IntN(len(items))]
}

func oneOf[T any](w *world, items ...T) T { return pick(w, items, nil) }

func (w *world) findDisk(device string) (*machine, *disk) {
	for _, m := range w.machines {
		for _, d := range m.disks {
			if d.label != nil && d.label.DeviceID == device {
				return m, d
			}
		}
	}
	return &machine{}, nil
}

// pickDisk chooses among those that have the cluster's label.
func (w *world) pickDisk(fits func(*machine, *disk) bool) (*machine, *disk) {
	var fitting []*disk
	for _, m := range w.machines {
		for _, d := range m.disks {
			if d.label != nil && fits(m, d) {
				fitting = append(fitting, d)
			}
		}
	}
	if d := pick(w, fitting, nil); d != nil {
		return w.findDisk(d.label.DeviceID)
	}
	return nil, nil
}

func (w *world) osdOf(d *disk) string {
	for _, osd := range w.ceph.Truth().OSDs {
		if d.label != nil && osd.Disk == d.label.DeviceID {
			return osd.Name
		}
	}
	return ""
}

// canDestroy reports whether all data has enough copies on other disks, which nobody has asked to give up either.
func (w *world) canDestroy(disks ...*disk) bool {
	truth := w.ceph.Truth()
	var doomed []string
	for _, osd := range truth.OSDs {
		if m, d := w.findDisk(osd.Disk); slices.Contains(disks, d) || w.cluster().Spec.RetireActionFor(m.name, osd.Disk) != "" {
			doomed = append(doomed, osd.Name)
		}
	}
	return !slices.ContainsFunc(truth.Groups, func(g sim.Group) bool {
		g.Copies = slices.DeleteFunc(g.Copies, func(name string) bool { return slices.Contains(doomed, name) })
		return g.Lost()
	})
}

// storesBesides reports whether a majority of the monitors has its store on other machines than this one, if any.
func (w *world) storesBesides(doomed *machine) bool {
	monitors, kept := w.ceph.Truth().Monitors, 0
	for _, name := range monitors {
		store := launch.StoreOf(strings.TrimPrefix(name, "mon."))
		if slices.ContainsFunc(w.machines, func(m *machine) bool { return m != doomed && !m.lost && slices.Contains(m.folders, store) }) {
			kept++
		}
	}
	return kept > len(monitors)/2
}

func (w *world) kill(daemon string, silent bool) {
	if w.faults.lose(daemon, silent); silent {
		w.ceph.Kill(daemon)
	} else {
		w.ceph.Stop(daemon)
	}
}

func (w *world) switchOff(m *machine) {
	for _, daemon := range w.daemonsOn(m) {
		w.kill(daemon, true)
	}
	for _, pod := range all[*corev1.Pod](w.api) {
		if c := w.containers[pod.Name]; c != nil && pod.Spec.NodeName == m.name {
			c.exit("")
		}
	}
	if m.runs() {
		m.off = time.Now()
	}
}

func (w *world) powerOff() string {
	m := pick(w, w.machines, (*machine).runs)
	if m == nil {
		return ""
	}
	w.switchOff(m)
	return m.name + " loses power"
}

func (w *world) powerOn() string {
	m := pick(w, w.machines, func(m *machine) bool { return !m.runs() && !m.lost })
	if m == nil {
		return ""
	}
	m.off = time.Time{}
	return m.name + " is switched on"
}

func (w *world) loseNode() string {
	m := pick(w, w.machines, func(m *machine) bool { return !m.lost && w.storesBesides(m) && w.canDestroy(m.disks...) })
	if m == nil {
		return ""
	}
	w.switchOff(m)
	m.lost = true
	for _, d := range m.disks {
		if d.label != nil {
			w.ceph.Erase(d.label.DeviceID)
		}
	}
	return m.name + " is destroyed"
}

func (w *world) pull(d *disk) {
	if osd := w.osdOf(d); w.ceph.Runs(osd) {
		w.kill(osd, false)
	}
	d.pulled = true
}

func (w *world) pullDisk() string {
	_, d := w.pickDisk(func(m *machine, d *disk) bool { return !m.lost && !d.pulled })
	if d == nil {
		return ""
	}
	w.pull(d)
	return d.name + " is pulled out"
}

func (w *world) returnDisk() string {
	_, d := w.pickDisk(func(m *machine, d *disk) bool { return !m.lost && d.pulled && !d.dead })
	if d == nil {
		return ""
	}
	d.pulled = false
	return d.name + " is put back"
}

func (w *world) killDisk() string {
	_, d := w.pickDisk(func(m *machine, d *disk) bool { return !m.lost && !d.dead && w.canDestroy(d) })
	if d == nil {
		return ""
	}
	w.pull(d)
	d.dead = true
	w.ceph.Erase(d.label.DeviceID)
	return d.name + " dies"
}

func (w *world) crashDaemon() string {
	daemon := pick(w, w.daemonsOn(oneOf(w, w.machines...)), nil)
	if daemon == "" {
		return ""
	}
	w.kill(daemon, false)
	return daemon + " crashes"
}

func (w *world) hangManager() string {
	daemon := pick(w, []string{"mgr.a", "mgr.b"}, w.ceph.Runs)
	if daemon == "" {
		return ""
	}
	w.ceph.Hang(daemon)
	return daemon + " hangs"
}

func (w *world) loseStore() string {
	m := pick(w, w.machines, func(m *machine) bool { return m.runs() && len(m.folders) > 0 && w.storesBesides(m) })
	if m == nil {
		return ""
	}
	for _, daemon := range w.daemonsOn(m) {
		if strings.HasPrefix(daemon, "mon.") {
			w.kill(daemon, false)
		}
	}
	m.folders = nil
	return m.name + " loses its monitor's store"
}

func (w *world) loseAnswer() string {
	w.answerLost = true
	return "the answer to Ceph's next write is to be lost"
}

func (w *world) refuseWrite() string {
	w.writeRefused = true
	return "Kubernetes is to refuse the next write"
}

func (w *world) setCordon(m *machine, cordoned bool) {
	m.draining = m.draining && cordoned
	edit(w.api, w.node(m), func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (w *world) cordonOne(verb string, drains bool) string {
	m := pick(w, w.machines, func(m *machine) bool { return !m.draining && w.node(m) != nil })
	if m == nil {
		return ""
	}
	m.draining = drains
	w.setCordon(m, true)
	return m.name + " is " + verb
}

func (w *world) drainNode() string { return w.cordonOne("drained", true) }
func (w *world) cordon() string    { return w.cordonOne("cordoned", false) }

func (w *world) uncordon() string {
	m := pick(w, w.machines, func(m *machine) bool { return w.node(m) != nil && w.node(m).Spec.Unschedulable })
	if m == nil {
		return ""
	}
	w.setCordon(m, false)
	return m.name + " is uncordoned"
}

func (w *world) editSpec(change func(*v1alpha1.StorageClusterSpec)) {
	edit(w.api, w.cluster(), func(cluster *v1alpha1.StorageCluster) { change(&cluster.Spec) })
}

func (w *world) retire(r v1alpha1.Retirement) {
	if r.Action.Erases() {
		w.mayWipe = append(w.mayWipe, r.Device)
	}
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Retire = append(spec.Retire, r) })
}

func (w *world) retires(m *machine, d *disk) bool {
	return w.cluster().Spec.RetireActionFor(m.name, d.label.DeviceID) != ""
}

func (w *world) retireDisk() string {
	_, d := w.pickDisk(func(m *machine, d *disk) bool { return !w.retires(m, d) })
	if d == nil {
		return ""
	}
	action := oneOf(w, v1alpha1.RetireRemove, v1alpha1.RetireReplace, v1alpha1.RetireWipe, v1alpha1.RetireRebuild)
	w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: action})
	return fmt.Sprintf("%s (%s) is retired with the action %s", d.name, w.osdOf(d), action)
}

// replaceDisk is for a disk that is missing, or on a node that is down. Its copies may well be the last.
func (w *world) replaceDisk() string {
	m, d := w.pickDisk(func(m *machine, d *disk) bool { return (d.pulled || !m.runs()) && !w.retires(m, d) })
	if d == nil {
		return ""
	}
	w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: v1alpha1.RetireReplace})
	return fmt.Sprintf("%s (%s) is replaced by %s", d.name, w.osdOf(d), m.addDisk().name)
}

func (w *world) retireNode() string {
	m := pick(w, w.machines, func(m *machine) bool { return !w.cluster().Spec.RetiresNode(m.name) })
	if m == nil {
		return ""
	}
	w.retire(v1alpha1.Retirement{Node: v1alpha1.NodeName(m.name), Action: v1alpha1.RetireRemove})
	return m.name + " is retired"
}

func (w *world) withdrawRetirement() string {
	r := pick(w, w.cluster().Spec.Retire, nil)
	if r == (v1alpha1.Retirement{}) {
		return ""
	}
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
		spec.Retire = slices.DeleteFunc(spec.Retire, func(other v1alpha1.Retirement) bool { return other == r })
	})
	return fmt.Sprintf("the retirement of %s%s is withdrawn", r.Node, r.Device)
}

func (w *world) addNode() string { return w.addMachine(1).name + " is added" }

func (w *world) insertDisk() string {
	d := oneOf(w, w.machines...).addDisk()
	if d.foreign = w.rand.IntN(3) == 0; d.foreign {
		return d.name + " is inserted, with somebody else's data"
	}
	return d.name + " is inserted"
}

func (w *world) deleteDeadNode() string {
	m := pick(w, w.machines, func(m *machine) bool { return m.lost && w.node(m) != nil })
	if m == nil {
		return ""
	}
	w.deleteNode(m)
	return "the Node " + m.name + " is deleted"
}

// images are in the order of their versions. The step from the first to the second brings a new type of key.
var images = []string{"ceph:18.2.7", "ceph:20.2.4", "ceph:20.2.5", "ceph:21.2.0"}

// upgrade waits for a cluster that has started. Until then spec.image is taken unchecked, even if some monitors have
// made their stores with another.
func (w *world) upgrade() string {
	next := slices.Index(images, w.image) + 1
	// The last image is too long a jump from the first, and is rightly refused.
	if next == len(images) || !w.served || (next == len(images)-1 && w.ceph.Truth().Release == "reef") {
		return ""
	}
	w.image = images[next]
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Image = w.image })
	return "spec.image is " + w.image
}

func (w *world) setBadImage() string {
	if !w.served {
		return ""
	}
	image := oneOf(w, "busybox", "ceph:18.2.0")
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Image = image })
	return "spec.image is " + image
}

func (w *world) pauseUpgrade() string {
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Upgrade.Paused = !spec.Upgrade.Paused })
	return fmt.Sprint("spec.upgrade.paused is ", w.cluster().Spec.Upgrade.Paused)
}

func (w *world) setMonitorCount() string {
	count := oneOf[int32](w, 0, 1, 3, 5)
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) { spec.Ceph.Monitors.Count = count })
	return fmt.Sprint("spec.ceph.monitors.count is ", count)
}

func (w *world) restartDaemons() string {
	kind := oneOf(w, "mon", "mgr", "osd", v1alpha1.AllDaemons)
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
		spec.Annotations = map[string]v1alpha1.Metadata{kind: {"edit": v1alpha1.MetadataValue(fmt.Sprint(w.tally.Events))}}
	})
	return "spec.annotations." + kind + " is changed"
}

func (w *world) setOption() string {
	section := oneOf(w, v1alpha1.CephSection{}, v1alpha1.CephSection{"osd_max_backfills": "2"},
		v1alpha1.CephSection{"osd_op_num_shards": "4"}, v1alpha1.CephSection{"no_such_option": "1"})
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
		spec.Ceph.Config, spec.Ceph.MutedWarnings = map[string]v1alpha1.CephSection{"osd": section}, oneOf(w, nil, []string{"MON_DISK_LOW"})
	})
	return fmt.Sprint("spec.ceph.config.osd is ", section)
}

func (w *world) newPool(name string, layout v1alpha1.Layout) *v1alpha1.Pool {
	layout.FailureDomain = v1alpha1.DomainHost
	return &v1alpha1.Pool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{
		Cluster: clusterName, Layout: layout, DeletionPolicy: v1alpha1.Retain,
	}}
}

func (w *world) addPool() string {
	name := oneOf(w, "pair", "coded", "files")
	if get[*v1alpha1.Pool](w.api, "", name) != nil || get[*v1alpha1.Filesystem](w.api, "", name) != nil {
		return ""
	}
	switch w.mayErase = slices.DeleteFunc(w.mayErase, func(other string) bool { return other == name }); name {
	case "pair":
		w.api.add(w.newPool(name, v1alpha1.Layout{Replicas: 2}))
	case "coded":
		w.api.add(w.newPool(name, v1alpha1.Layout{ErasureCoded: &v1alpha1.ErasureCoding{DataChunks: 2, CodingChunks: 1}}))
	default:
		w.api.add(newFilesystem(name))
	}
	return name + " is applied"
}

func newFilesystem(name string) *v1alpha1.Filesystem {
	return &v1alpha1.Filesystem{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.FilesystemSpec{
		Cluster: clusterName, Layout: v1alpha1.Layout{Replicas: 3, FailureDomain: v1alpha1.DomainHost}, DeletionPolicy: v1alpha1.Retain,
	}}
}

func (w *world) resizePool() string {
	pool := pick(w, all[*v1alpha1.Pool](w.api), func(pool *v1alpha1.Pool) bool { return pool.Spec.Replicas > 0 })
	if pool == nil {
		return ""
	}
	edit(w.api, pool, func(pool *v1alpha1.Pool) { pool.Spec.Replicas = 5 - pool.Spec.Replicas })
	return fmt.Sprintf("%s is to have %d replicas", pool.Name, 5-pool.Spec.Replicas)
}

// deletePool keeps the first pool, without which drains need no guard.
func (w *world) deletePool() string {
	pool := pick(w, all[*v1alpha1.Pool](w.api), func(pool *v1alpha1.Pool) bool { return pool.Name != firstPool && pool.DeletionTimestamp == nil })
	if pool == nil {
		return ""
	}
	policy := oneOf(w, v1alpha1.Retain, v1alpha1.Delete)
	if policy == v1alpha1.Delete {
		w.mayErase = append(w.mayErase, pool.Name)
	}
	edit(w.api, pool, func(pool *v1alpha1.Pool) { pool.Spec.DeletionPolicy = policy })
	w.api.delete(get[*v1alpha1.Pool](w.api, "", pool.Name), false)
	return fmt.Sprintf("%s is deleted with the policy %s", pool.Name, policy)
}

func (w *world) rotateKey() string {
	if key := get[*v1alpha1.ClientKey](w.api, "", "backup"); key != nil {
		edit(w.api, key, func(key *v1alpha1.ClientKey) { key.Spec.Rotation++ })
		return "the ClientKey is rotated"
	}
	w.api.add(&v1alpha1.ClientKey{ObjectMeta: metav1.ObjectMeta{Name: "backup"}, Spec: v1alpha1.ClientKeySpec{Cluster: clusterName}})
	return "a ClientKey is applied"
}

// deleteOwnedObject deletes something that the operator has made, and has to make again.
func (w *world) deleteOwnedObject() string {
	d := pick(w, all[*appsv1.Deployment](w.api), nil)
	if d == nil {
		return ""
	}
	if secret := get[*corev1.Secret](w.api, d.Namespace, d.Name); secret != nil && w.rand.IntN(2) == 0 {
		w.api.remove(secret)
		return "the Secret " + d.Name + " is deleted"
	}
	if c := w.containers[d.Name]; c != nil && c.launched {
		w.kill(c.daemon, false)
		c.exit("")
	} else if workload.IsRestarting(d) {
		// The Deployment was the only record of a stop that Ceph may have yet to notice.
		w.faults.lose(workload.Describe(d).String(), false)
	}
	w.api.remove(d)
	return "the Deployment " + d.Name + " is deleted"
}

// repair does what the manual asks of an administrator, until nothing stands in the way of the spec: it brings back
// what can come back, retires what cannot, and adds nodes where there are too few.
func (w *world) repair() {
	w.note("the faults end")
	w.armed, w.answerLost, w.writeRefused = nil, false, false
	w.editSpec(func(spec *v1alpha1.StorageClusterSpec) {
		spec.Image, spec.Upgrade = w.image, v1alpha1.UpgradeOptions{AllowDowntime: true}
		delete(spec.Ceph.Config["osd"], "no_such_option")
	})
	for _, m := range w.machines {
		if w.node(m) != nil {
			w.setCordon(m, false)
		}
		if m.lost {
			if w.node(m) != nil {
				w.deleteNode(m)
			}
			if !w.cluster().Spec.RetiresNode(m.name) {
				w.retire(v1alpha1.Retirement{Node: v1alpha1.NodeName(m.name), Action: v1alpha1.RetireRemove})
			}
			continue
		}
		m.off = time.Time{}
		for _, d := range m.disks {
			d.pulled = d.dead
			// A disk whose OSD has been removed is not taken again, even if its entry in spec.retire is withdrawn.
			if d.label != nil && !w.retires(m, d) && (d.dead || (d.label.Formatted && w.osdOf(d) == "")) {
				w.retire(v1alpha1.Retirement{Device: d.label.DeviceID, Action: v1alpha1.RetireReplace})
			}
		}
	}
	for w.hosts() < max(3, int(w.cluster().Spec.Ceph.Monitors.Count)) {
		w.note("%s", w.addNode())
	}
}

// fillVacancies inserts a disk wherever one that has been replaced has no successor.
func (w *world) fillVacancies() {
	for _, device := range w.ceph.Truth().Vacancies {
		m := w.homes[device]
		isNew := func(d *disk) bool {
			return !d.foreign && !d.pulled && (d.label == nil || (!d.label.Formatted && w.osdOf(d) == "" && !w.retires(m, d)))
		}
		if !w.cluster().Spec.RetiresNode(m.name) && !slices.ContainsFunc(m.disks, isNew) {
			w.note("%s is inserted", m.addDisk().name)
		}
	}
}

// hosts counts the machines that have a disk to keep data on.
func (w *world) hosts() (count int) {
	for _, m := range w.machines {
		usable := func(d *disk) bool { return !d.foreign && !d.dead && (d.label == nil || !w.retires(m, d)) }
		if !w.cluster().Spec.RetiresNode(m.name) && slices.ContainsFunc(m.disks, usable) {
			count++
		}
	}
	return count
}
