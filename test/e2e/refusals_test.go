//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestClaimsSayWhyTheyWait(t *testing.T) {
	w := scenario.Quickstart(t)
	told := func(w *scenario.World, name string, parts ...string) {
		w.Helper()
		w.Within(time.Minute, func() error { return w.Told(name, parts...) })
	}
	w.Step("an access mode that the class lacks", func(w *scenario.World) {
		w.Claim("many", "fast", "32Mi", scenario.Mode(corev1.ReadWriteMany))
		told(w, "many", "ReadWriteMany only with volumeMode Block")
	})
	w.Step("monitors that the node cannot reach", func(w *scenario.World) {
		const rule = " OUTPUT -p tcp --dport 3300 --syn -m owner --uid-owner 0 -j REJECT"
		w.Claim("data", "fast", "32Mi")
		w.On("node3", "iptables -I"+rule)
		w.Launch("cut", "node3", "data")
		told(w, "cut", "node3", "no monitor can be reached")
		w.On("node3", "iptables -D"+rule)
		w.Running("cut")
	})
	w.Put("Pool/frail", "cluster: main, replicas: 1, allowNoRedundancy: true, quota: 16Mi, keepDeleted: 0s, deletionPolicy: Delete")
	w.Ready("Pool/frail")
	w.Step("a pool that is full", func(w *scenario.World) {
		w.AsAdmin("head -c 20000000 /dev/zero >/tmp/ballast; rados -p frail put ballast /tmp/ballast")
		w.CephSays("health detail", "POOL_FULL")
		w.Claim("full", "frail", "32Mi")
		told(w, "full", "is full", "spec.quota")
		w.Patch("Pool/frail", "quota: 1Gi")
		w.Bound("full")
	})
	w.Step("a pool that is inactive", func(w *scenario.World) {
		w.Ceph("osd set noup")
		w.Ceph("osd down 0")
		w.Claim("inactive", "frail", "32Mi")
		w.Is("Pool/frail", v1alpha1.ConditionReady, false, "inactive")
		w.Claim("later", "frail", "32Mi")
		told(w, "later", "frail is inactive")
		w.Ceph("osd unset noup")
		w.Bound("inactive")
		w.Bound("later")
	})
	w.Empty()
	w.Delete("Pool/frail")
	w.Step("a pool that is gone", func(w *scenario.World) {
		w.Apply("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: stale}\nprovisioner: csi.keelson.dev\nparameters: {pool: frail}")
		w.Claim("gone", "stale", "32Mi")
		told(w, "gone", "Pool frail does not exist")
		w.Delete("storageclass/stale")
	})
	w.Healthy()
}

// TestOperatorDiesInCalls kills the operator again and again while volumes and snapshots are made, attached and deleted.
func TestOperatorDiesInCalls(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Put("Pool/churn", "cluster: main, keepDeleted: 0s, deletionPolicy: Delete")
	w.Ready("Pool/churn")
	w.Claim("source", "churn", "32Mi")
	w.Pod("source", "node1", "source")
	sum := w.Write("source", "file", 2)
	images := func() []string { return strings.Fields(w.AsAdmin("rbd ls churn")) }
	// Deleting the pod and its lease spares the waits of a crash loop and of the election.
	crash := func() {
		operator := w.OperatorPod()
		w.Kill(operator)
		w.Operator(false)
		w.Delete("-n", v1alpha1.Namespace, "lease/"+v1alpha1.OperatorName)
	}
	const many = 24
	for i := range many {
		if name := fmt.Sprint("c", i); i%3 == 0 {
			w.Claim(name, "churn", "32Mi", scenario.FromClaim("source"))
		} else {
			w.Claim(name, "churn", "32Mi")
		}
	}
	w.Bound("c1")
	crash()
	made, volumes := len(images()), strings.Count(w.Kubectl("get", "pv"), " churn ")
	if made <= volumes {
		t.Fatalf("the operator died with %d images and %d PersistentVolumes, so in the middle of nothing", made, volumes)
	}
	for i := many / 2; i < many; i++ {
		w.Delete(fmt.Sprint("pvc/c", i), "--wait=false")
	}
	w.Operator(true)
	for i := range many / 2 {
		w.Bound(fmt.Sprint("c", i))
	}
	w.Launch("reader", "node2", "c3")
	w.Apply("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshot\nmetadata: {name: snap}\nspec: {volumeSnapshotClassName: churn, source: {persistentVolumeClaimName: source}}")
	w.Delete("pvc/c0", "pvc/c1", "pvc/c2", "pvc/c4", "pvc/c5", "--wait=false")
	crash()
	w.Operator(true)
	w.Running("reader")
	w.Reads("reader", "file", sum)
	w.FieldIs("volumesnapshot/snap", ".status.readyToUse", "true")
	w.Empty()
	w.Await(func() error {
		if left := w.AsAdmin("rados -p churn ls | grep -E '^rbd_(id|header|data)' || true"); left != "" {
			return fmt.Errorf("the pool still holds %.500s", left)
		}
		return nil
	})
	w.Delete("Pool/churn")
}

func TestACallThatHangsGivesItsCause(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Claim("data", "fast", "32Mi")
	w.Pod("first", "node2", "data")
	w.In("first", "echo unflushed >/data/file")
	id := w.Field("pv/"+w.Bound("data"), ".spec.csi.volumeHandle")
	w.Ceph("osd pause")
	w.Delete("pod/first")
	w.Launch("second", "node2", "data")
	w.Await(func() error {
		return w.Told("second", "NodeUnstageVolume", "writing out and unmounting", "Cause:", "pauserd,pausewr")
	})

	controller := spec.NewControllerClient(connect(w, controllerSocket(w)))
	w.Await(func() error {
		answers := make(chan error, 2)
		for range 2 {
			go func() {
				_, err := controller.ControllerUnpublishVolume(w.Ctx(), &spec.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "node3"})
				answers <- err
			}()
		}
		return scenario.Holds(fmt.Sprint(<-answers, <-answers), "an earlier call (ControllerUnpublishVolume)", "Cause: Pool fast is not ready", "did not answer")
	})
	w.Ceph("osd unpause")
	w.Running("second")
	scenario.Equal(w, "what the first pod wrote", w.In("second", "cat /data/file"), "unflushed")
	w.Healthy()
}

func TestClassesAndHandlesAreChecked(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Apply(`apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: wishful}
provisioner: csi.keelson.dev
parameters: {pool: fast, encrypted: "true", replicas: "5"}`)
	w.Claim("wishful", "wishful", "32Mi")
	w.Apply(`apiVersion: v1
kind: PersistentVolume
metadata: {name: later, annotations: {pv.kubernetes.io/provisioned-by: csi.keelson.dev}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  claimRef: {namespace: default, name: gone, uid: 00000000-0000-0000-0000-000000000000}
  csi: {driver: csi.keelson.dev, volumeHandle: "2:b:main:fast:pvc-1"}`)
	w.Await(func() error { return w.Told("wishful", `"encrypted", "replicas"`) })
	w.FieldIs("pvc/wishful", ".status.phase", "Pending")
	w.Await(func() error { return w.Told("later", "VolumeFailedDelete", "a later version of Keelson") })
	w.Patch("pv/later", "persistentVolumeReclaimPolicy: Retain")
	w.Kubectl("patch", "pv/later", "--type", "merge", "-p", `{"metadata": {"finalizers": null}}`)
	w.Delete("pv/later", "storageclass/wishful")
}
