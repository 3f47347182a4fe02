//go:build lab

package e2e_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// estate is block, file and object data, and what an application needs to reach it.
type estate struct {
	id, block, files string
	key, bucket      map[string]string
}

func applyEstate(w *scenario.World) {
	w.ApplyFile("quickstart.yaml")
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	w.Put("ClientKey/key", "cluster: main, pools: [fast], secret: {namespace: default, name: key}")
}

func claimEstate(w *scenario.World) {
	w.Claim("block", "fast", "64Mi")
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
}

func newEstate(w *scenario.World) *estate {
	applyEstate(w)
	claimEstate(w)
	w.Launch("block", "node1", "block")
	w.Pod("files", "node1", "files")
	w.Running("block")
	e := &estate{id: w.Field(cluster, ".status.id"), block: w.Write("block", "file", 4), files: w.Write("files", "file", 4)}
	bucket := w.OpenBucket("photos")
	w.Must(bucket.Put("key", "value"))
	e.key, e.bucket = w.Secret("default", "key"), bucket.Env
	w.Delete("pods", "--all")
	w.Await(func() error { return scenario.Holds("["+w.Kubectl("get", "volumeattachments", "-o", "name")+"]", "[]") })
	return e
}

// check reads everything back, on another node than the one that wrote it.
func (e *estate) check(w *scenario.World) {
	w.Helper()
	w.Ready(cluster, "Pool/fast", "Filesystem/shared", "ObjectStore/s3", "ClientKey/key")
	w.Launch("block", "node2", "block")
	w.Pod("files", "node2", "files")
	w.Running("block")
	w.Reads("block", "file", e.block)
	w.Reads("files", "file", e.files)
	bucket := w.OpenBucket("photos")
	w.Await(func() error { return bucket.Has("key", "value") })
	scenario.Equal(w, "the fsid", w.Field(cluster, ".status.id"), e.id)
	scenario.Equal(w, "the Bucket's key is the same", bucket.Env["AWS_SECRET_ACCESS_KEY"] == e.bucket["AWS_SECRET_ACCESS_KEY"], true)
	w.Await(func() error {
		if w.Secret("default", "key")["key"] != e.key["key"] {
			return errors.New("the ClientKey has another key")
		}
		return nil
	})
	w.Delete("pods", "--all")
	monitorsAre(w, 3)
	w.Healthy()
}

func TestKubernetesIsLost(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	e := newEstate(w)

	w.Step("the control plane is empty", func(w *scenario.World) {
		w.Must(w.Lab.ResetKubernetes(w.Ctx()))
		w.Keelson("install")
		w.Claim("block", "fast", "64Mi")
		applyEstate(w)
		w.Await(func() error {
			return w.Told("block", "still holds the data of a claim with this name", "keelson recover volumes")
		})
		w.FieldIs("filesystem/shared", ".status.lost.claims[*]", "default/files")
		w.FieldIs("pool/fast", ".status.lost.claims[*]", "default/block")
		w.Refused(scenario.Failure(w.TryKeelson("recover", "volumes")), "default/block", "default/files", "--yes")
		scenario.Equal(w, "PersistentVolumes", w.Kubectl("get", "pv", "-o", "name"), "")
		w.Keelson("recover", "volumes", "--yes")
		w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
		e.check(w)
		scenario.Equal(w, "PersistentVolumes", len(strings.Fields(w.Kubectl("get", "pv", "-o", "name"))), 2)
		w.CephSays("config get mon auth_cluster_required", "cephx")
	})
	w.Step("Keelson's objects are removed by force", func(w *scenario.World) {
		w.Operator(false)
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationAbandon+"="+e.id)
		for object := range strings.FieldsSeq(w.Kubectl("get", "storageclusters,storagenodes,pools,filesystems,objectstores,buckets,clientkeys", "-o", "name")) {
			w.Kubectl("patch", object, "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
			w.SlipDeletion(object)
		}
		for _, namespace := range []string{w.Namespace, v1alpha1.Namespace} {
			w.Must(w.Client.DeleteAllOf(w.Ctx(), &corev1.Secret{}, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}))
		}
		w.Operator(true)
		applyEstate(w)
		e.check(w)
	})
	w.Step("a claim can ask for an empty volume", func(w *scenario.World) {
		w.Forget("block")
		w.Claim("block", "fast", "64Mi")
		w.Kubectl("annotate", "pvc/block", v1alpha1.AnnotationNewVolume+"=true")
		w.Bound("block")
		w.FieldIs("pool/fast", ".status.lost.count", "1")
		w.Keelson("recover", "volumes", "--yes")
		w.Must(scenario.Holds(w.Kubectl("get", "pv"), "default/block-pvc-"))
	})
}

// senders holds the highest numbers by which OSDs tell one writer from another.
type senders struct{ client, server int64 }

func sendersNow(w *scenario.World) (highest senders) {
	w.Helper()
	var fsmap struct {
		Filesystems []struct {
			Map struct {
				Servers map[string]struct{ GID, Incarnation int64 } `json:"info"`
			} `json:"mdsmap"`
		}
	}
	w.Must(json.Unmarshal([]byte(w.Ceph("fs dump --format json")), &fsmap))
	for _, server := range fsmap.Filesystems[0].Map.Servers {
		highest = senders{max(highest.client, server.GID), max(highest.server, server.Incarnation)}
	}
	return highest
}

// requireNewSenders restarts the metadata servers. No writer may get a number that one can have had before a recovery.
func requireNewSenders(w *scenario.World, before senders) {
	w.Helper()
	w.Ceph("mds fail shared:0")
	w.Healthy()
	if now := sendersNow(w); now.client < before.client+1e6 || now.server < before.server+30 {
		w.Fatalf("the writers' numbers were %+v, and are %+v", before, now)
	}
}

func recoverQuorum(w *scenario.World, from string, parts ...string) {
	w.Helper()
	w.FieldIs(cluster, ".status.recoveries[0].from", from)
	w.Refused(scenario.Failure(w.TryKeelson("recover", "quorum", "main")), append(parts, "--yes")...)
	start := time.Now()
	w.Keelson("recover", "quorum", "main", "--yes")
	w.Logf("the recovery took %s", time.Since(start).Round(time.Second))
}

func TestQuorumIsLost(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	e := newEstate(w)
	nodes := []string{"node1", "node2", "node3"}
	w.Refused(scenario.Failure(w.TryKeelson("recover", "quorum", "--yes")), "no recovery is on offer")

	w.Step("every store is gone", func(w *scenario.World) {
		// This Pool may be newer than the backup of the records. No pool has a record to be restored in any case.
		w.Put("Pool/late", "cluster: main")
		w.Settled("Pool/late")
		scenario.Equal(w, "a pool has a record", strings.Contains(w.Ceph("config-key ls"), "keelson/v1/pool/"), false)
		before := sendersNow(w)
		for _, node := range nodes {
			w.On(node, "rm -r /var/lib/keelson/main || rm -r /var/lib/keelson/main")
		}
		for _, pod := range w.Daemons("mon") {
			w.Kill(pod)
		}
		recoverQuorum(w, "osds", "Build a store from the maps")
		e.check(w)
		requireNewSenders(w, before)
		// The edit makes Settled wait for a verdict from after the recovery.
		w.Patch("Pool/late", "quota: 1Ti")
		w.Settled("Pool/late")
		w.CephSays("osd pool application get late", "keelson.v1.owner", "Pool.late.data")
	})
	w.Step("one monitor survives", func(w *scenario.World) {
		home := w.OperatorPod().Spec.NodeName
		dead := slices.DeleteFunc(slices.Clone(nodes), func(n string) bool { return n == home })
		old, before := strings.Fields(podsOf(w, "mon")), sendersNow(w)
		survivor := w.Daemons("mon")[slices.IndexFunc(w.Daemons("mon"), func(p corev1.Pod) bool { return p.Spec.NodeName == home })].Labels[v1alpha1.LabelDaemonID]
		w.Must(errors.Join(w.Lab.NodeOff(w.Ctx(), dead[0]), w.Lab.NodeOff(w.Ctx(), dead[1])))
		w.Await(func() error { return scenario.Holds(w.Field(cluster, ".status.recoveries[0].steps"), dead[0], dead[1]) })
		recoverQuorum(w, "mon."+survivor, "keep the original", "never start again")
		w.Must(errors.Join(w.Lab.NodeOn(w.Ctx(), dead[0]), w.Lab.NodeOn(w.Ctx(), dead[1])))
		e.check(w)
		requireNewSenders(w, before)
		for _, pod := range old {
			name, _, _ := strings.Cut(pod, "/")
			scenario.Equal(w, name+" runs", strings.Contains(podsOf(w, "mon"), name), false)
		}
		for _, node := range nodes {
			w.Await(func() error {
				return scenario.Failure(w.Lab.Output(w.Ctx(), node, "sh", "-c", "ls /var/lib/keelson/main/mon-*.superseded/store.db/CURRENT"))
			})
		}
	})
	w.Step("every address has changed", func(w *scenario.World) {
		for _, node := range nodes {
			w.Must(w.Lab.NodeReaddress(w.Ctx(), node))
		}
		for _, node := range nodes {
			w.Must(w.Lab.NodeOn(w.Ctx(), node))
		}
		w.Await(func() error { return scenario.Holds(w.Field(cluster, ".status.recoveries[0].from"), "mon.") })
		recoverQuorum(w, w.Field(cluster, ".status.recoveries[0].from"), "since the address is new")
		e.check(w)
		w.CephSays("mon dump", "10.200.0.111:", "10.200.0.112:", "10.200.0.113:")
	})
}
