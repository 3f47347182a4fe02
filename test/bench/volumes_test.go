//go:build lab

package bench_test

import (
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// snapshotHundredTimes takes a hundred snapshots of one claim, and waits until all are ready.
func snapshotHundredTimes(w *scenario.World, claim string) {
	many(w, 100, &snapshotv1.VolumeSnapshotList{}, func(name string) client.Object {
		return &snapshotv1.VolumeSnapshot{ObjectMeta: named(w.Namespace, name), Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: new("fast"), Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
		}}
	}, func(obj client.Object) bool {
		status := obj.(*snapshotv1.VolumeSnapshot).Status
		return status != nil && status.ReadyToUse != nil && *status.ReadyToUse
	})
}

// untilErased waits until Ceph has no image with a part in its name, not even in the trash.
func untilErased(w *scenario.World, pool, part string) {
	w.AsAdmin("while (rbd ls " + pool + "; rbd trash ls " + pool + ") | grep -q " + part + "; do sleep 1; done")
}

// measureSnapshots uses a volume that a pod has mounted.
func measureSnapshots(w *scenario.World, figures *table) {
	figures.time("A hundred snapshots of one volume, until all are ready, s", func() { snapshotHundredTimes(w, "new") })
	w.Must(scenario.Holds(w.AsAdmin("rbd ls fast | grep -c snap"), "100"))
	figures.time("The same, until all are erased, s", func() {
		w.Must(w.Client.DeleteAllOf(w.Ctx(), &snapshotv1.VolumeSnapshot{}, client.InNamespace(w.Namespace)))
		untilErased(w, "fast", "snap")
	})
}

func measureErasing(w *scenario.World, figures *table) {
	w.Patch("Pool/fast", "keepDeleted: 0s")
	w.Settled("Pool/fast")
	w.Claim("huge", "fast", "16Ti")
	volume := w.Bound("huge")
	w.Must(scenario.Holds(w.AsAdmin("rbd ls fast"), volume))
	figures.time("Erasing an empty 16 TiB volume, s", func() {
		w.Delete("pvc/huge", "--wait=false")
		untilErased(w, "fast", volume)
	})
}

// addOtherKinds makes a hundred of each kind that users have many of, beside the claims and Buckets that measureWork leaves.
func addOtherKinds(w *scenario.World) {
	snapshotHundredTimes(w, "new")
	many(w, 100, &v1alpha1.ClientKeyList{}, func(name string) client.Object {
		return &v1alpha1.ClientKey{ObjectMeta: named("", name+"-more"), Spec: v1alpha1.ClientKeySpec{
			Cluster: "main", Pools: []v1alpha1.Name{"fast"}, Secret: v1alpha1.SecretName{Namespace: w.Namespace, Name: "more-" + name},
		}}
	}, func(obj client.Object) bool { return strings.HasSuffix(obj.GetName(), "-more") && isReady(obj) })
	// The lab has no second site, so the Mirrors only wait for their Peer.
	const kinds = `{apiVersion: keelson.dev/v1alpha1, kind: BucketAccess, metadata: {name: guest-NAME}, spec: {bucket: {name: NAME}}}
---
{apiVersion: keelson.dev/v1alpha1, kind: BackupPolicy, metadata: {name: NAME}, spec: {selector: {matchLabels: {name: NAME}}}}
---
{apiVersion: keelson.dev/v1alpha1, kind: Backup, metadata: {name: NAME}, spec: {policy: NAME}}
---
{apiVersion: keelson.dev/v1alpha1, kind: Mirror, metadata: {name: NAME}, spec: {peer: b, role: Primary, selector: {matchLabels: {mirror: NAME}}}}
---
`
	var manifests strings.Builder
	for _, name := range strings.Fields(w.Field("buckets", ".items[*].metadata.name")) {
		if strings.HasPrefix(name, "many") {
			w.Kubectl("label", "pvc/"+name, "name="+name)
			manifests.WriteString(strings.ReplaceAll(kinds, "NAME", name))
		}
	}
	w.Apply("%s", &manifests)
	w.Kubectl("wait", "--for=condition=Ready", "--timeout=7m", "--all", "bucketaccesses,backups")
}
