//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

const (
	oldVolumeID   = "11111111-2222-3333-4444-555555555555"
	oldSnapshotID = "66666666-7777-8888-9999-000000000000"
	oldCloneID    = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
)

// layOutLikeCephCSI makes the claims block and files, each with a snapshot of its name, and the claim clone from block.
func layOutLikeCephCSI(w *scenario.World) {
	const volume, snapshot = "csi-vol-" + oldVolumeID, "csi-snap-" + oldSnapshotID
	w.AsAdmin("set -- " + oldVolumeID + " " + oldSnapshotID + " " + oldCloneID + "\n" + rookData(w, "volumes.sh"))
	w.Put("Pool/fast", "cluster: main, existing: blocks, deletionPolicy: Delete")
	w.Put("Filesystem/shared", "cluster: main, existing: files")
	w.Settled("Pool/fast", "Filesystem/shared")
	path := w.AsAdmin(`ceph fs subvolumegroup create files csi; ceph fs subvolume create files ` + volume + ` 67108864 csi
		path=$(ceph fs subvolume getpath files ` + volume + ` csi)
		write() { python3 -c "import cephfs; c = cephfs.LibCephFS(conffile=''); c.mount(); c.write(c.open('$path/file', 'w', 0o644), b'$1', 0); c.unmount()"; }
		write old; ceph fs subvolume snapshot create files ` + volume + " " + snapshot + ` csi; write new; echo $path`)
	poolID := w.AsAdmin("ceph osd lspools | awk '$2 == \"blocks\" { print $1 }'")
	for name, is := range map[string]struct{ driver, class, mode, id, uuid, attributes string }{
		"clone": {"rbd", "fast", "ReadWriteOnce", poolID, oldCloneID, "pool: blocks, imageName: csi-vol-" + oldCloneID},
		"block": {"rbd", "fast", "ReadWriteOnce", poolID, oldVolumeID, "pool: blocks, imageName: " + volume},
		"files": {"cephfs", "shared", "ReadWriteMany", "1", oldVolumeID, "fsName: files, subvolumeName: " + volume + ", subvolumePath: " + path},
	} {
		driver, prefix := "rook-ceph."+is.driver+".csi.ceph.com", fmt.Sprintf("0001-0009-rook-ceph-%016s-", is.id)
		w.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: pvc-%s, annotations: {pv.kubernetes.io/provisioned-by: %[2]s}}, spec: {
			storageClassName: %s, accessModes: [%s], capacity: {storage: 64Mi}, persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: default, name: %[1]s},
			csi: {driver: %[2]s, volumeHandle: %[5]s, volumeAttributes: {%s}}}}`, name, driver, is.class, is.mode, prefix+is.uuid, is.attributes)
		w.Claim(name, is.class, "64Mi", scenario.Mode(corev1.PersistentVolumeAccessMode(is.mode)))
		w.Bound(name)
		if name == "clone" {
			continue
		}
		w.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: old-%s}, driver: %s, deletionPolicy: Delete,
			parameters: {clusterID: rook-ceph}}`, name, driver)
		w.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %[1]s},
			spec: {volumeSnapshotClassName: old-%[1]s, source: {persistentVolumeClaimName: %[1]s}}}`, name)
		content := "volumesnapshotcontent/snapcontent-" + w.Field("volumesnapshot/"+name, ".metadata.uid")
		w.Await(func() error {
			return scenario.Failure(w.TryKubectl("patch", content, "--subresource", "status", "--type", "merge", "-p",
				`{"status": {"readyToUse": true, "restoreSize": 67108864, "creationTime": 1700000000000000000, "snapshotHandle": "`+prefix+oldSnapshotID+`"}}`))
		})
		w.FieldIs("volumesnapshot/"+name, ".status.readyToUse", "true")
	}
}

// attachLikeCephCSI waits for a number of VolumeAttachments, and says that they are done.
func attachLikeCephCSI(w *scenario.World, count int) {
	var attachments []string
	w.Await(func() error {
		if attachments = strings.Fields(w.Kubectl("get", "volumeattachments", "-o", "name")); len(attachments) != count {
			return fmt.Errorf("the attachments are %v", attachments)
		}
		return nil
	})
	for _, attachment := range attachments {
		w.Kubectl("patch", attachment, "--subresource", "status", "--type", "merge", "-p", `{"status": {"attached": true}}`)
	}
}

// TestTakeoverOfVolumes runs no ceph-csi, so its pods wait for their volumes until those have moved.
func TestTakeoverOfVolumes(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put(cluster, scenario.OnNode1)
	w.Ready(cluster)
	layOutLikeCephCSI(w)
	move := func(args ...string) (string, error) {
		said, err := w.Command(scenario.Path("bin", "keelson"), append([]string{"takeover", "volumes", "--yes"}, args...)...).CombinedOutput()
		return strings.Join(strings.Fields(string(said)), " "), err
	}
	refused := func(w *scenario.World, part string, args ...string) {
		said, _ := move(args...)
		w.Must(scenario.Holds(said, part))
		scenario.Equal(w, "the driver", w.Field("pv/pvc-block", ".spec.csi.driver"), "rook-ceph.rbd.csi.ceph.com")
		scenario.Equal(w, "what holds pods back", w.Kubectl("get", "validatingadmissionpolicies", "keelson-takeover", "--ignore-not-found"), "")
	}

	w.Step("a volume stays while something else may write to it", func(w *scenario.World) {
		w.Launch("bare", "node1", "block")
		attachLikeCephCSI(w, 1)
		refused(w, "nothing would start the pod bare again", "--check")
		w.Delete("pod/bare")
		w.Await(func() error { return scenario.Holds("<"+w.Kubectl("get", "volumeattachments", "-o", "name")+">", "<>") })
		w.AsAdmin("(until [ -e /tmp/stop ]; do sleep 1; done | rbd watch blocks/csi-vol-" + oldVolumeID + ") >/dev/null 2>&1 &")
		w.Await(func() error { return scenario.Holds(w.AsAdmin("rbd status blocks/csi-vol-"+oldVolumeID), "watcher=") })
		refused(w, "still has the image of default/block open", "default/block", "--timeout", "20s")
		w.AsAdmin(": >/tmp/stop")
	})
	w.Step("both volumes of a pod move at one restart", func(w *scenario.World) {
		w.Apply(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: app}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
			spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: %s, volumeMounts: [{name: block, mountPath: /data}, {name: files, mountPath: /files}]}],
			volumes: [{name: block, persistentVolumeClaim: {claimName: block}}, {name: files, persistentVolumeClaim: {claimName: files}}]}}}}`, image.Busybox)
		attachLikeCephCSI(w, 2)
		claims := w.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].metadata.uid}")
		said, err := move()
		w.Log(said)
		w.Must(errors.Join(err, scenario.Holds(said, "default/block and default/files, which restarts app-0", "can be removed")))
		awaitOutput(w, "app-0", "echo $(cat /data/file) $(cat /files/file)", "new new")
		scenario.Equal(w, "the claims", w.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].metadata.uid}"), claims)
		scenario.Equal(w, "the notes", w.Kubectl("-n", v1alpha1.Namespace, "get", "configmaps", "-l", "keelson.dev/moving-v1", "-o", "name"), "")
		scenario.Equal(w, "ceph-csi's journal", w.AsAdmin(`for place in blocks "files-metadata -N csi"; do
			rados -p $place listomapkeys csi.volumes.default; rados -p $place ls | sed -En '/^csi.(volume|snap)[.]/p'; done`), "")
		w.Pod("clone", "node1", "clone")
		scenario.Equal(w, "the clone's file", w.In("clone", "cat /data/file"), "old")
		w.Patch("pvc/block", "resources: {requests: {storage: 128Mi}}")
		w.FieldIs("pv/pvc-block", ".spec.capacity.storage", "128Mi")
	})
	w.Step("old snapshots are restored, and old classes take new ones", func(w *scenario.World) {
		for name, class := range map[string]string{"block": "fast", "files": "shared"} {
			w.Claim(name+"-old", class, "64Mi", scenario.FromSnapshot(name))
			w.Pod(name+"-old", "node1", name+"-old")
			scenario.Equal(w, "the file", w.In(name+"-old", "cat /data/file"), "old")
			w.Snapshot(name+"-new", "old-"+name, name)
			w.Claim(name+"-new", class, "128Mi", scenario.FromSnapshot(name+"-new"))
			w.Pod(name+"-new", "node1", name+"-new")
			scenario.Equal(w, "the file", w.In(name+"-new", "cat /data/file"), "new")
		}
	})
	w.Step("deleted volumes go to the trash, and are erased from it", func(w *scenario.World) {
		w.Delete("statefulset/app")
		for _, kind := range []string{"pods", "volumesnapshots", "pvc"} {
			w.Delete(kind, "--all")
		}
		for _, name := range []string{"clone", "block-old", "block-new", "block", "files-old", "files-new", "files"} {
			w.Await(func() error { return scenario.Failure(w.TryKeelson("volume", "purge", "--yes", "default/"+name)) })
		}
		w.Await(func() error {
			return scenario.Holds("<"+w.AsAdmin("rbd ls blocks; rbd trash ls --all blocks; ceph fs subvolume ls files csi")+">", "<[]>")
		})
	})
}
