//go:build lab

package chaos_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/kit"
	"keelson.dev/keelson/test/scenario"
)

// retiring is the stage that a removal has reached within Ceph, without the figures that only count down.
func retiring(w *scenario.World) string {
	main := &v1alpha1.StorageCluster{}
	w.Must(client.IgnoreNotFound(w.Client.Get(w.Ctx(), client.ObjectKey{Name: "main"}, main)))
	stage, _, _ := strings.Cut(kit.Condition(main, v1alpha1.ConditionRetiring).Message, ":")
	return stage
}

// until kills the operator after each step until a job is done.
func (t *turnstile) until(w *scenario.World, done func() error) {
	w.Helper()
	stage, kills := "", 0
	for moved := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if now := retiring(w); t.taken.Load() || now != stage {
			t.taken.Store(true)
			w.CrashOperator()
			t.taken.Store(false)
			stage, moved, kills = now, time.Now(), kills+1
		} else if err := done(); err == nil {
			break
		} else if time.Since(moved) > 3*time.Minute {
			w.Fatalf("the job is stuck after %d kills: %v", kills, err)
		}
	}
	w.Logf("the operator was killed %d times", kills)
	scenario.Equal(w, "the operator was killed", kills > 0, true)
}

// finishes is until for a job that leaves the cluster settled, with nothing left over, and Ceph saying the parts.
func (t *turnstile) finishes(w *scenario.World, line string, parts ...string) {
	w.Helper()
	t.until(w, func() error {
		if err := errors.Join(w.Check(cluster, v1alpha1.ConditionReconciling, false), w.Check(cluster, v1alpha1.ConditionStalled, false), w.Check(cluster, v1alpha1.ConditionReady, true)); err != nil {
			return err
		}
		out, err := w.TryCeph(line)
		if err = cmp.Or(err, scenario.Holds(out, parts...)); err != nil {
			return err
		}
		return noOrphans(w)
	})
}

// noOrphans compares the daemons that Ceph knows with their Deployments, Secrets, keys and stores.
func noOrphans(w *scenario.World) error {
	var inCeph []string
	for _, mon := range scenario.CephJSON[struct{ Mons []struct{ Name string } }](w, "mon dump").Mons {
		inCeph = append(inCeph, "mon-"+mon.Name)
	}
	stores := len(inCeph)
	for _, key := range scenario.CephJSON[struct {
		Keys []struct{ Entity string } `json:"auth_dump"`
	}](w, "auth ls").Keys {
		if !strings.HasPrefix(key.Entity, "client.") && key.Entity != "mon." {
			inCeph = append(inCeph, strings.Replace(key.Entity, ".", "-", 1))
		}
	}
	slices.Sort(inCeph)
	for _, kind := range []string{"deployments", "secrets"} {
		names := w.Kubectl("-n", v1alpha1.Namespace, "get", kind, "-l", v1alpha1.LabelDaemon, "-o", "jsonpath={.items[*].metadata.name}")
		if have := strings.ReplaceAll(names, "main-", ""); have != strings.Join(inCeph, " ") {
			return fmt.Errorf("the %s are %s, and Ceph has %s", kind, have, inCeph)
		}
	}
	var agents v1alpha1.NodeAgentList
	w.Must(w.Client.List(w.Ctx(), &agents))
	id := w.Ceph("fsid")
	for _, agent := range agents.Items {
		report := agent.Status.Clusters[0]
		stores -= len(report.State)
		for _, held := range append(report.DeviceOwners, cmp.Or(report.Identity, id)) {
			scenario.Equal(w, "the fsid on "+agent.Name, held, id)
		}
	}
	if stores != 0 {
		return fmt.Errorf("there are %d more stores than monitors", -stores)
	}
	return nil
}

func TestOperatorDiesAtEveryStep(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	job := newTurnstile(w)
	w.Step("bootstrap", func(w *scenario.World) {
		w.Put(cluster, "driver: ceph, image: keelson.local/ceph:18, profile: Small, storage: [{disks: {all: true}}]")
		w.Put("Pool/fast", "cluster: main")
		job.finishes(w, "osd stat", "4 up")
	})
	w.Claim("data", "fast", "64Mi")
	w.Pod("data", "node1", "data")
	sum, load := w.Write("data", "file", 8), w.StartLoad("data")

	w.Step("a monitor's replacement", func(w *scenario.World) {
		w.On("node2", "rm -r /var/lib/keelson/main/mon-b")
		job.finishes(w, "mon stat", "3 mons", "quorum 0,1,2", "d=v2:10.200.0.14:")
	})
	w.Step("a disk's removal", func(w *scenario.World) {
		w.Keelson("disk", "remove", "--yes", "--wait=false", lab.DiskPath("node3", "a"))
		job.finishes(w, "osd stat", "3 osds: 3 up")
	})
	w.Step("a node's removal", func(w *scenario.World) {
		w.Keelson("node", "remove", "--yes", "--wait=false", "node3")
		job.finishes(w, "mon stat", "3 mons", "quorum 0,1,2", "e=v2:10.200.0.12:")
	})
	w.Step("a setting", func(w *scenario.World) {
		w.Patch(cluster, "ceph: {config: {osd: {osd_max_scrubs: '7'}}}")
		job.finishes(w, "config get osd osd_max_scrubs", "7")
	})
	w.Step("an upgrade", func(w *scenario.World) {
		w.Patch(cluster, "image: keelson.local/ceph:20")
		job.finishes(w, "mon dump", "auth_service_cipher aes256k")
		w.CephSays("osd dump", "require_osd_release tentacle")
	})
	load.Stop()
	w.Reads("data", "file", sum)

	w.Step("a deletion that erases", func(w *scenario.World) {
		w.Empty()
		w.Delete("Pool/fast")
		w.Patch(cluster, "deletionPolicy: Delete")
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationConfirmErase+"="+w.Field(cluster, ".status.id"))
		w.Is(cluster, v1alpha1.ConditionInUse, false)
		w.Delete(cluster, "--wait=false")
		job.until(w, func() error { return scenario.Holds("["+w.Kubectl("get", "storageclusters", "-o", "name")+"]", "[]") })
		w.FieldIs("disks", ".items[*].status.state", "Available Available Available Available")
		scenario.Equal(w, "what is left", w.Kubectl("-n", v1alpha1.Namespace, "get", "deployments,secrets,pdb", "-l", v1alpha1.LabelCluster, "-o", "name"), "")
	})
}
