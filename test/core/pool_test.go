//go:build lab

package core_test

import (
	"regexp"
	"slices"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestPool(t *testing.T) {
	w := scenario.Quickstart(t)
	const pool = "Pool/edited"
	w.Put(pool, "cluster: main, replicas: 2, storageClass: {fsType: xfs}")
	w.Settled(pool)
	w.Claim("data", "edited", "1Gi")
	w.Pod("writer", "node1", "data")
	w.Must(scenario.Holds(w.In("writer", "grep ' /data ' /proc/mounts"), " xfs "))
	sum := w.Write("writer", "file", 8)

	w.Step("edits are applied", func(w *scenario.World) {
		w.Patch(pool, "replicas: 3, quota: 2Gi, compression: zstd, failureDomain: disk")
		w.Settled(pool)
		w.Must(scenario.Holds(w.Ceph("osd pool get edited all"), "\nmin_size: 2", "size: 3", "compression_algorithm: zstd", "crush_rule: keelson_osd"))
		w.CephSays("osd pool get-quota edited", "2 GiB")
	})
	w.Step("drift is repaired", func(w *scenario.World) {
		w.Ceph("osd pool set edited size 2")
		w.Delete("storageclass/edited")
		w.CephSays("osd pool get edited size", "size: 3")
		w.FieldIs("storageclass/edited", ".provisioner", v1alpha1.CSIDriver)
	})
	w.Step("what the topology cannot hold is Stalled, and the pool serves on", func(w *scenario.World) {
		w.Patch(pool, "replicas: 4, failureDomain: host")
		w.Stalled(pool, "4 replicas need 4 hosts, and the cluster has 3", "set replicas: 3")
		w.Ready(pool)
		w.Must(w.Told("edited", "TopologyTooSmall"))
		w.Patch(pool, "replicas: 3")
		w.Settled(pool)
	})
	w.Step("what cannot change is refused", func(w *scenario.World) {
		w.Refused(w.TryPut(pool, "cluster: main, erasureCoded: {dataChunks: 2, codingChunks: 1}"), "cannot change between replicated and erasure-coded")
	})
	volume := w.Bound("data")
	w.Step("deletion is refused while a volume exists", func(w *scenario.World) {
		w.DeletionRefused(pool, "The pool holds volume "+volume, w.Namespace+"/data")
	})

	w.Step("a deletion that is already pending keeps serving", func(w *scenario.World) {
		w.SlipDeletion(pool)
		w.Stalled(pool, "DeletionBlocked", volume, w.Namespace+"/data")
		w.Reads("writer", "file", sum)
		w.Claim("late", "edited", "300Mi")
		late := w.Bound("late")
		w.Delete("pvc/late")
		w.Kubectl("wait", "--for=delete", "--timeout", scenario.Patience().String(), "pv/"+late)
	})
	w.Step("Retain keeps the pool, and applying it again adopts it", func(w *scenario.World) {
		revive := w.Forget("data")
		w.Delete(pool, "--ignore-not-found")
		w.CephSays("osd pool ls", "edited")
		w.Refused(scenario.Failure(w.TryKubectl("get", "storageclass/edited")), "NotFound")
		w.Put(pool, "cluster: main, deletionPolicy: Delete")
		w.Ready(pool)
		revive()
		w.Pod("reader", "node3", "data")
		w.Reads("reader", "file", sum)
	})
	w.Step("Delete erases it", func(w *scenario.World) {
		w.Empty()
		w.Delete(pool)
		scenario.Equal(w, "the pool is in Ceph", slices.Contains(scenario.CephJSON[[]string](w, "osd pool ls"), "edited"), false)
		scenario.Equal(w, "mon_allow_pool_delete", w.Ceph("config get mon mon_allow_pool_delete"), "false")
	})
}

func TestNodesKeyReachesOnlyItsPool(t *testing.T) {
	w := scenario.Quickstart(t)
	as := "ceph auth get client.keelson.pool.fast >/tmp/node.keyring; id='--id keelson.pool.fast --keyring /tmp/node.keyring'; "
	w.AsAdmin(as + "rbd $id ls fast")
	for _, command := range []string{"rados $id -p .mgr ls", "ceph $id auth ls", "ceph $id osd pool set fast size 2", "ceph $id config-key dump"} {
		out := w.AsAdmin(as + command + " 2>&1 || echo refused")
		if !regexp.MustCompile(`(?s)(not permitted|EACCES).*refused$`).MatchString(out) {
			t.Errorf("%s: %s", command, out)
		}
	}
}
