//go:build lab

package e2e_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestUpgrade(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	all := []string{"mon", "mgr", "osd", "mds", "rgw"}
	w.Put(cluster, "driver: ceph, image: keelson.local/ceph:18, profile: Small, "+firstDisks)
	w.Put("Pool/fast", "cluster: main")
	w.Put("Pool/frail", "cluster: main, replicas: 1, allowNoRedundancy: true, deletionPolicy: Delete")
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	w.Settled(cluster, "Pool/frail", "Filesystem/shared", "ObjectStore/s3")
	finishBlock, finishFiles, stopPuts := loaded(w, "fast", "node1"), loaded(w, "shared", "node2"), w.OpenBucket("photos").StartLoad()
	before := podsOf(w, all...)
	refused := func(w *scenario.World, image string, parts ...string) {
		w.Helper()
		w.Patch(cluster, "image: keelson.local/"+image)
		w.Stalled(cluster, parts...)
	}

	w.Step("what cannot work is refused before anything restarts", func(w *scenario.World) {
		refused(w, "ceph:21", "keelson.local/ceph:21 cannot be pulled")
		refused(w, "busybox:1", "it is not a Ceph image")
		refused(w, "ceph:20", "the pool frail has no copy to spare")
		scenario.Equal(w, "the daemons", podsOf(w, all...), before)
	})
	w.Step("it can be paused, and repairs go on", func(w *scenario.World) {
		w.Delete("Pool/frail")
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "step 1 of 6: 1 of 3 mon")
		w.Patch(cluster, "upgrade: {paused: true}")
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "spec.upgrade.paused holds")
		w.Delete("storageclass/fast")
		w.FieldIs("storageclass/fast", ".provisioner", v1alpha1.CSIDriver)
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "is waiting to restart: spec.upgrade.paused")
		w.Must(scenario.Holds(before, podsOf(w, "mgr", "osd")))
	})
	var withOldKeys []corev1.Pod
	w.Step("the operator dies half-way", func(w *scenario.World) {
		w.Patch(cluster, "upgrade: null")
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "step 3 of 6: 1 of 3 osd")
		w.Kill(w.OperatorPod())
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "step 4 of 6")
		withOldKeys = w.Daemons("osd")
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "last step")
	})
	w.Step("it ends with only the warnings that old mounts cause", func(w *scenario.World) {
		// The last step restarts every daemon but the monitors, which is too much for one wait.
		for _, pod := range withOldKeys {
			w.Await(func() error {
				if strings.Contains(podsOf(w, "osd"), pod.Name) {
					return errors.New(pod.Name + " has not restarted with its new key")
				}
				return nil
			})
		}
		w.CephSays("mon dump", "auth_service_cipher aes256k")
		w.Settled(cluster, "Filesystem/shared", "ObjectStore/s3")
		w.Is(cluster, v1alpha1.ConditionDegraded, false)
		w.Must(scenario.Holds(w.Field(cluster, ".status.version"), "20."))
		w.CephSays("osd dump", "require_osd_release tentacle")
		for code := range scenario.CephJSON[struct{ Checks map[string]struct{} }](w, "health").Checks {
			w.Must(scenario.Holds(code, "AUTH_INSECURE_"))
			w.Is(cluster, v1alpha1.ConditionNotice, true, code)
		}
		for _, daemonType := range all {
			for _, pod := range w.Daemons(daemonType) {
				scenario.Equal(w, "the image of "+pod.Name, pod.Spec.Containers[0].Image, "keelson.local/ceph:20")
			}
		}
	})
	finishBlock()
	w.Must(stopPuts(w))
	w.Step("a downgrade is refused", func(w *scenario.World) {
		refused(w, "ceph:18", "a downgrade from 20.")
		w.Patch(cluster, "image: keelson.local/ceph:20")
	})
	w.Step("an old key is revoked once its last mount has ended", func(w *scenario.World) {
		w.Delete("pod/fast")
		w.Pod("fast", "node3", "fast")
		w.Await(func() error {
			if strings.Contains(w.Ceph("auth ls"), "keelson.pool.fast.aes") {
				return errors.New("the pool's old key is still there")
			}
			return nil
		})
		w.Write("fast", "file", 1)
		w.CephSays("auth ls", "keelson.filesystem.shared.aes")
		finishFiles()
		w.Delete("pod/shared")
		w.CephSays("mon dump", "auth_allowed_ciphers aes256k")
	})
	w.Step("monitors start without the old type", func(w *scenario.World) {
		for _, monitor := range w.Daemons("mon") {
			w.Kill(monitor)
		}
		w.Pod("shared", "node1", "shared")
		w.Write("shared", "file", 1)
		w.Is(cluster, v1alpha1.ConditionDegraded, false)
	})
}
