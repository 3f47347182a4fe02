//go:build lab

package e2e_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// twoSites returns two sites of one node each, with Keelson installed.
func twoSites(t *testing.T) (a, b *scenario.World) {
	a = scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1, TwoSites: true})
	b = a.SiteB()
	b.Keelson("install")
	return a, b
}

// pairSites gives a the Peer b, and b the Peer a.
func pairSites(a, b *scenario.World) {
	a.Ready("StorageCluster/main")
	applyEverywhere(b, a.Keelson("peer", "invite", "main", "--as", "a", "--for", "b"))
	a.Settled("Peer/b")
	b.Settled("Peer/a")
}

// mirrorShop gives each site a cluster, and has the namespace's volumes copied from a to b.
func mirrorShop(a, b *scenario.World) {
	a.CephOnNode1()
	b.CephOnNode1()
	pairSites(a, b)
	a.Put("Mirror/shop", "peer: b, interval: 10s, role: Primary")
	b.Put("Mirror/shop", "peer: a, interval: 10s, role: Secondary")
}

// recorded are the claims of the namespace that moves. Each has a pod of the same name.
var recorded = []string{"data", "uploads"}

// recorder adds each record to the file first and then to the file second, and prints it once both are durable. A record
// is its number and its time.
const recorder = `cd /data; touch first second
n=$(wc -l <second); head -n $n first >new; mv new first
until [ -e /tmp/stop ]; do
  n=$((n + 1)); record="$n $(date +%s)"
  echo $record >>first; sync first .; echo $record >>second; sync second
  echo $record; sleep 0.5
done
: >/tmp/stopped; exec sleep inf`

// applyRecorded applies the same manifests on either site. The pods read, and write only once startRecording is called.
func applyRecorded(w *scenario.World, node string) {
	if _, err := w.TryKubectl("get", "pvc/data"); err != nil {
		w.Claim("data", "fast", "64Mi")
		w.Claim("uploads", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	}
	for _, claim := range recorded {
		w.Launch(claim, node, claim, func(p *corev1.PodSpec) {
			p.Containers[0].Command = []string{"sh", "-ec", "until [ -e /tmp/start ]; do sleep 0.1; done\n" + recorder}
		})
	}
}

type record struct {
	number int
	at     time.Time
}

func parseRecord(line string) (r record, err error) {
	var seconds int64
	_, err = fmt.Sscan(line, &r.number, &seconds)
	r.at = time.Unix(seconds, 0)
	return r, err
}

// acknowledged returns the last record of each claim that its pod has seen to be durable.
func acknowledged(w *scenario.World) map[string]record {
	last := map[string]record{}
	for _, claim := range recorded {
		w.Await(func() (err error) {
			last[claim], err = parseRecord(w.Kubectl("logs", claim, "--tail=1"))
			return err
		})
	}
	return last
}

func startRecording(w *scenario.World) {
	w.Running(recorded...)
	for _, pod := range recorded {
		w.In(pod, ": >/tmp/start")
	}
	acknowledged(w)
}

func stopRecording(w *scenario.World) map[string]record {
	for _, pod := range recorded {
		w.In(pod, ": >/tmp/stop; until [ -e /tmp/stopped ]; do sleep 0.1; done")
	}
	last := acknowledged(w)
	w.Delete("pod/data", "pod/uploads")
	return last
}

// storedRecord returns a volume's last record, once it has checked that the two files are whole and are of one instant.
func storedRecord(w *scenario.World, pod string) record {
	w.Helper()
	first, second := strings.Split(w.In(pod, "cat /data/first"), "\n"), strings.Split(w.In(pod, "cat /data/second"), "\n")
	if ahead := len(first) - len(second); ahead != 0 && ahead != 1 {
		w.Fatalf("%s has %d records in its first file, and %d in its second", pod, len(first), len(second))
	}
	for i, line := range second {
		if line != first[i] || !strings.HasPrefix(line, strconv.Itoa(i+1)+" ") {
			w.Fatalf("record %d of %s is %q in one file, and %q in the other", i+1, pod, first[i], line)
		}
	}
	last, err := parseRecord(second[len(second)-1])
	w.Must(err)
	return last
}

func onShop(w *scenario.World, verb string, flags ...string) string {
	w.Helper()
	return w.Keelson(append([]string{"mirror", verb, "shop", "-n", w.Namespace, "--yes", "--timeout", scenario.Patience().String()}, flags...)...)
}

// syncedSince waits until a site has all that was written before an instant.
func syncedSince(w *scenario.World, instant time.Time) {
	w.Helper()
	w.Await(func() error {
		if at, err := time.Parse(time.RFC3339, w.Field("Mirror/shop", ".status.lastSync")); err != nil || !at.After(instant) {
			return fmt.Errorf("the last sync is of %v: %s", at, w.Field("Mirror/shop", `.status.conditions[*].message`))
		}
		return nil
	})
}

// crashUntil kills a site's operator whenever its Mirror says something new, until that has a state.
func crashUntil(w *scenario.World, state string) {
	killed := map[string]bool{}
	w.Await(func() error {
		now := w.Kubectl("get", "Mirror/shop", "-o", `jsonpath={.status.state}: {.status.conditions[?(@.type=="Ready")].message}`)
		if !killed[now] {
			w.Log("killing the operator at", now)
			killed[now] = true
			w.CrashOperator()
		}
		return scenario.Holds(now, state+":")
	})
}

// trashed returns the name of a claim's DeletedVolume.
func trashed(w *scenario.World, claim string) (name string) {
	w.Helper()
	w.Await(func() error {
		name = w.Kubectl("get", "deletedvolumes", "-o", fmt.Sprintf(`jsonpath={.items[?(@.spec.volume.claim.name==%q)].metadata.name}`, claim))
		return scenario.Holds(name, "-")
	})
	return name
}

func TestMirrors(t *testing.T) {
	first, second := twoSites(t)
	step := func(name string, do func(a, b *scenario.World)) {
		first.Step(name, func(a *scenario.World) { do(a, second.During(a)) })
	}
	first.CephOnNode1()
	second.CephOnNode1()
	pairSites(first, second)

	step("the volumes follow, and claims that come early wait", func(a, b *scenario.World) {
		a.Put("Mirror/shop", "peer: b, interval: 10s, role: Primary")
		b.Put("Mirror/shop", "peer: a, interval: 10s, role: Secondary")
		b.FieldIs("Mirror/shop", ".status.state", "Secondary")
		applyRecorded(b, "node1")
		a.FieldIs("Mirror/shop", ".status.state", "Primary")
		applyRecorded(a, "node1")
		startRecording(a)
		b.FieldIs("Mirror/shop", ".status.volumes[*].claim", "data uploads")
		syncedSince(b, time.Now())
		a.Settled("Mirror/shop")
		b.Await(func() error { return b.Told("uploads", "once this site is the primary") })
		scenario.Equal(b, "the claims", b.Field("pvc", ".items[*].status.phase"), "Pending Pending")
		b.Refused(scenario.Failure(b.TryKeelson("mirror", "promote", "shop", "-n", "default")), "the other site is the primary")
	})
	step("clones and growth follow, and a deletion reaches only the trash", func(a, b *scenario.World) {
		a.Claim("clone", "fast", "64Mi", scenario.FromClaim("data"))
		a.Claim("notes", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
		a.Patch("pvc/uploads", "resources: {requests: {storage: 128Mi}}")
		b.FieldIs("Mirror/shop", ".status.volumes[*].size", "64Mi 128Mi 64Mi 64Mi")
		b.Settled("Mirror/shop")
		a.Delete("pvc/clone", "pvc/notes")
		trashed(b, "clone")
		trashed(b, "notes")
		b.FieldIs("Mirror/shop", ".status.volumes[*].claim", "data uploads")
	})
	step("a cut link is named, raises the lag, and catches up", func(a, b *scenario.World) {
		address := a.Field("node/node1", `.status.addresses[?(@.type=="InternalIP")].address`)
		a.Must(a.Lab.SiteCut(a.Ctx()))
		b.Is("Peer/a", "Ready", false, address+":3300")
		a.Is("Mirror/shop", "Degraded", true, "behind")
		b.Is("Mirror/shop", "Degraded", true, "behind")
		out, _ := b.TryKeelson("status") // Its exit status is that of the lag.
		b.Must(scenario.Holds(out, "default/shop", "behind", address))
		a.Must(a.Lab.SiteHeal(a.Ctx()))
		syncedSince(b, time.Now())
		a.Is("Mirror/shop", "Degraded", false)
	})
	step("a planned move loses nothing", func(a, b *scenario.World) {
		a.Patch("Mirror/shop", "role: Secondary")
		a.Is("Mirror/shop", "Ready", false, "Stop the pods", "data on node1")
		last := stopRecording(a)
		onShop(a, "demote")
		began := time.Now()
		onShop(b, "promote")
		b.Running(recorded...)
		b.Logf("the pods run %v after the promotion was asked for", time.Since(began).Round(time.Second))
		for _, claim := range recorded {
			scenario.Equal(b, "the last record of "+claim, storedRecord(b, claim), last[claim])
		}
		startRecording(b)
		applyRecorded(a, "node1")
		for _, pod := range recorded {
			a.Await(func() error { return a.Told(pod, "the volume can be used once this site is the primary") })
		}
		syncedSince(a, time.Now())
		scenario.Equal(a, "the pods on the secondary", a.Field("pods", ".items[*].status.phase"), "Pending Pending")
		a.Delete("pod/data", "pod/uploads")
	})
	var lost map[string]record
	step("after a disaster, each volume is as it was at one instant", func(a, b *scenario.World) {
		b.Patch("Mirror/shop", "interval: 1m")
		syncedSince(a, time.Now())
		// The worst time is just before the next interval.
		time.Sleep(40 * time.Second)
		lost = acknowledged(b)
		b.Must(b.Lab.SiteOff(b.Ctx()))
		off := time.Now()
		a.Must(scenario.Holds(onShop(a, "promote", "--force"), "The oldest data is from"))
		applyRecorded(a, "node1")
		a.Running(recorded...)
		a.Logf("the pods run %v after the other site went off", time.Since(off).Round(time.Second))
		for _, claim := range recorded {
			gone := off.Sub(storedRecord(a, claim).at)
			a.Logf("%s has lost %v of writes", claim, gone.Round(time.Second))
			scenario.Equal(a, "that is under two minutes", gone < 2*time.Minute, true)
		}
		startRecording(a)
	})
	step("when the lost site returns, a resync keeps its writes in the trash", func(a, b *scenario.World) {
		b.Must(b.Lab.SiteOn(b.Ctx()))
		a.Stalled("Mirror/shop", "Both sites may have been written")
		b.Stalled("Mirror/shop", "Both sites may have been written")
		b.Delete("pod/data", "pod/uploads")
		b.Refused(scenario.Failure(b.TryKeelson("mirror", "demote", "shop", "-n", "default")), "keelson mirror resync")
		said, _ := b.TryKeelson("mirror", "resync", "shop", "-n", "default", "--yes", "--timeout", "1s") // The operator goes on.
		b.Must(scenario.Holds(said, "data", "uploads", "go to the trash"))
		crashUntil(b, "Secondary")
		syncedSince(b, time.Now())
		kept := inNamespace(b, "kept")
		for _, claim := range recorded {
			b.Keelson("volume", "restore", trashed(b, claim), "--as", "kept/"+claim)
			kept.Pod(claim, "node1", claim)
			scenario.Equal(b, "the trash has every acknowledged write of "+claim, storedRecord(kept, claim).number >= lost[claim].number, true)
		}
	})
	step("the failback loses nothing, though the operators are killed at each step", func(a, b *scenario.World) {
		a.Patch("Mirror/shop", "role: Secondary")
		b.Patch("Mirror/shop", "role: Primary")
		applyRecorded(b, "node1")
		crashUntil(a, "Demoting")
		last := stopRecording(a)
		a.CrashOperator()
		crashUntil(b, "Primary")
		b.Running(recorded...)
		for _, claim := range recorded {
			scenario.Equal(b, "the last record of "+claim, storedRecord(b, claim), last[claim])
		}
		b.Patch("Mirror/shop", "interval: 10s")
		startRecording(b)
		syncedSince(a, time.Now())
	})
	step("a forced promotion ends, though the operator is killed at each step", func(a, b *scenario.World) {
		held := acknowledged(b)
		syncedSince(a, time.Now())
		b.Must(b.Lab.SiteOff(b.Ctx()))
		a.Kubectl("annotate", "--overwrite", "Mirror/shop", v1alpha1.AnnotationForcePromotion+"="+a.Field("Mirror/shop", ".status.epoch"))
		a.Patch("Mirror/shop", "role: Primary")
		crashUntil(a, "Primary")
		applyRecorded(a, "node1")
		a.Running(recorded...)
		for _, claim := range recorded {
			scenario.Equal(a, "the copy has what had arrived of "+claim, storedRecord(a, claim).number >= held[claim].number, true)
		}
	})
}

func TestPeersKeys(t *testing.T) {
	a, b := twoSites(t)
	mirrorShop(a, b)
	applyRecorded(a, "node1")
	startRecording(a)
	b.FieldIs("Mirror/shop", ".status.volumes[*].claim", "data uploads")
	syncedSince(b, time.Now())

	a.Log("an old key is refused at once, and the new one catches up")
	invitation := a.Keelson("peer", "invite", "main", "--as", "a", "--rotate")
	b.Stalled("Peer/a", "refuses the key")
	applyEverywhere(b, invitation)
	syncedSince(b, time.Now())

	a.Log("deleting the Peer revokes its key, and deleting the Mirror keeps the copies in the trash")
	a.Delete("Mirror/shop", "Peer/b")
	b.Stalled("Peer/a", "refuses the key")
	stopRecording(a)
	b.Delete("Mirror/shop", "Peer/a")
	kept := inNamespace(b, "kept")
	for _, claim := range recorded {
		b.Keelson("volume", "restore", trashed(b, claim), "--as", "kept/"+claim)
		kept.Pod(claim, "node1", claim)
		storedRecord(kept, claim)
	}
}

func TestMirrorsOnMachine(t *testing.T) {
	size := scenario.MachineSize("")
	size.TwoSites = true
	a := scenario.Fresh(t, size)
	b := a.SiteB()
	b.Kubectl("taint", "node", machine, scenario.MachineTaint+":NoSchedule")
	b.Keelson("install")
	mirrorShop(a, b)
	a.FieldIs("Mirror/shop", ".status.state", "Primary")
	runWithKernel := func(w *scenario.World) {
		applyRecorded(w, machine)
		w.Running(recorded...)
		w.Must(scenario.Holds(w.On(machine, "lsblk -nro NAME,FSTYPE,MOUNTPOINTS /dev/rbd0; findmnt -nro FSTYPE -t ceph"), "/globalmount", "\nceph"))
	}
	runWithKernel(a)
	startRecording(a)
	b.FieldIs("Mirror/shop", ".status.volumes[*].claim", "data uploads")
	syncedSince(b, time.Now())

	a.Log("a planned move loses nothing")
	last := stopRecording(a)
	onShop(a, "demote")
	onShop(b, "promote")
	runWithKernel(b)
	for _, claim := range recorded {
		scenario.Equal(b, "the last record of "+claim, storedRecord(b, claim), last[claim])
	}

	a.Log("what is copied while the pods write is of one instant")
	startRecording(b)
	last = acknowledged(b)
	syncedSince(a, time.Now())
	b.Must(b.Lab.SiteOff(b.Ctx()))
	onShop(a, "promote", "--force")
	runWithKernel(a)
	for _, claim := range recorded {
		scenario.Equal(a, "it has what was written before the last sync", storedRecord(a, claim).number >= last[claim].number, true)
	}
}
