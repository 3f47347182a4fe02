//go:build lab

package e2e_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestBackupsOnBadDays(t *testing.T) {
	w := scenario.Fresh(t, scenario.TwoNodes)
	vault, url := withTarget(w)
	w.Put("BackupPolicy/nightly", "target: offsite, keep: {last: 1}, selector: {matchLabels: {backup: nightly}}")
	w.Claim("block", "fast", "256Mi")
	w.Kubectl("label", "pvc/block", "backup=nightly")
	w.Pod("block", "node2", "block")
	sum := w.Write("block", "file", 4)
	repository := w.BackUp("nightly", "good").Repository
	locks := func(w *scenario.World) int { return len(objectsIn(w, vault, "lab/"+repository+"/locks/")) }
	// recovers checks that the older Backup has stayed while the new one failed, and that the new one then takes its place.
	recovers := func(w *scenario.World, name string, mend func()) {
		scenario.Equal(w, "the Backups", len(strings.Fields(w.Field("backups", ".items[*].metadata.name"))), 2)
		mend()
		w.Ready("Backup/" + name)
		w.FieldIs("backups", ".items[*].metadata.name", name)
		w.Is("BackupPolicy/nightly", v1alpha1.ConditionDegraded, false)
		w.FieldIs("volumesnapshotcontents", ".items[*].spec.volumeSnapshotRef.name", w.Backup(name).Items[0].VolumeSnapshot)
		w.NoMoverLeft()
		scenario.Equal(w, "the locks", locks(w), 0)
	}

	w.Step("with a wrong password, a Backup and a claim wait", func(w *scenario.World) {
		w.AddTarget("offsite", url, "wrong", vault.Env)
		w.Stalled("BackupTarget/offsite", "WrongPassword")
		w.Put("Backup/password", "policy: nightly")
		w.Claim("new", "fast", "64Mi", scenario.FromBackup("BackupPolicy", "nightly"))
		w.Stalled("Backup/password", "WrongPassword")
		w.Await(func() error { return w.Told("new", "PASSWORD in the Secret does not open") })
		recovers(w, "password", func() { w.AddTarget("offsite", url, scenario.BackupPassword, vault.Env) })
		w.Bound("new")
	})
	w.Step("a full target", func(w *scenario.World) {
		admin := inNamespace(w, "vault")
		admin.Patch("bucket/vault", "quota: {size: 8Mi}")
		admin.Settled("Bucket/vault")
		w.Write("block", "more", 30)
		w.Put("Backup/full", "policy: nightly")
		w.Stalled("Backup/full", "TargetFull")
		w.Is("BackupPolicy/nightly", v1alpha1.ConditionDegraded, true, "TargetFull")
		recovers(w, "full", func() { admin.Patch("bucket/vault", "quota: null") })
	})
	w.Step("a killed mover and a killed operator, under a limit on bandwidth", func(w *scenario.World) {
		w.Patch("backuptarget/offsite", "bandwidth: 2Mi")
		w.Write("block", "more", 40)
		w.Put("Backup/killed", "policy: nightly")
		w.Await(func() error {
			// A mover can have its lock before the kubelet has reported that it runs.
			movers := w.SystemPods(client.MatchingLabels{"keelson.dev/target": "offsite"})
			if len(movers) == 0 || locks(w) == 0 {
				return errors.New("no running mover has locked the repository")
			}
			return w.TrySignal(movers[0], "KILL")
		})
		w.Is("Backup/killed", v1alpha1.ConditionReady, false, "MoverFailed", "without a result")
		w.Is("Backup/killed", v1alpha1.ConditionReady, false, "MiB uploaded")
		began := time.Now()
		recovers(w, "killed", func() { w.CrashOperator(); w.Ready("Backup/killed") })
		scenario.Equal(w, "40 MiB at 2 MiB/s took over 12 s", time.Since(began) > 12*time.Second, true)
		w.Patch("backuptarget/offsite", "bandwidth: null")
	})
	w.Step("an unreachable target", func(w *scenario.World) {
		w.Kubectl("annotate", "objectstore/s3", v1alpha1.AnnotationPaused+"=true")
		w.Is("ObjectStore/s3", v1alpha1.ConditionReconciling, false, "Paused")
		w.Kubectl("-n", v1alpha1.Namespace, "delete", "deployment/main-rgw-s3")
		w.Is("BackupTarget/offsite", v1alpha1.ConditionReady, false, "TargetUnreachable")
		w.Put("Backup/unreachable", "policy: nightly")
		w.Is("Backup/unreachable", v1alpha1.ConditionReady, false, "TargetUnreachable")
		recovers(w, "unreachable", func() { w.Kubectl("annotate", "objectstore/s3", v1alpha1.AnnotationPaused+"-") })
	})
	w.Step("a namespace's owner makes Backups, and sees no key", func(w *scenario.World) {
		w.Kubectl("create", "rolebinding", "owner", "--clusterrole", "edit", "--user", "owner")
		w.Await(func() error {
			return scenario.Failure(w.TryKubectl("auth", "can-i", "--as", "owner", "create", "backups"))
		})
		for _, line := range []string{"get secrets -n keelson-system", "patch backups --subresource status", "create backuptargets"} {
			w.Refused(scenario.Failure(w.TryKubectl(strings.Fields("auth can-i --as owner "+line)...)), "no")
		}
		seen := w.Kubectl("get", "backups,backuppolicies,backuptargets,events", "-A", "-o", "yaml") + w.OperatorLogs()
		scenario.Equal(w, "a key shows", strings.Contains(seen, vault.Keys().SecretAccessKey) || strings.Contains(seen, scenario.BackupPassword), false)
		w.Patch("backuptarget/offsite", "allowedNamespaces: {matchLabels: {team: other}}")
		w.Stalled("BackupPolicy/nightly", "only for namespaces with the labels team=other")
		w.Patch("backuptarget/offsite", "allowedNamespaces: null")
	})
	w.Step("the last Backup is whole", func(w *scenario.World) {
		w.Delete("pods,pvc", "--all")
		w.Claim("block", "fast", "256Mi", scenario.FromBackup("BackupPolicy", "nightly"))
		w.Pod("block", "node2", "block")
		w.Reads("block", "file", sum)
	})
}

func TestBackupsWithoutSnapshots(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put("StorageCluster/gluster", gluster+"storage: [{directories: [{path: /var/lib/bricks, size: 2Gi}]}]")
	w.Put("Filesystem/gluster", "cluster: gluster, replicas: 1, allowNoRedundancy: true")
	withTarget(w)
	w.Put("BackupPolicy/nightly", "target: offsite")
	w.Claim("folder", "gluster", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	w.Pod("folder", "node1", "folder")
	sum := w.Write("folder", "file", 2)
	w.BackUp("nightly", "live")
	w.Is("Backup/live", v1alpha1.ConditionReady, true, "Copied live, and so not from one instant: claim folder")
	w.Delete("pods,pvc", "--all")
	w.Keelson("backup", "restore", "live", "-n", "default", "--yes")
	w.Pod("folder", "node1", "folder")
	w.Reads("folder", "file", sum)
	w.NoMoverLeft()
}
