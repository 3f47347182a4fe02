//go:build lab

package chaos_test

import (
	"errors"
	"fmt"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// dataDir is a small filesystem of its own, so that it can be filled.
const dataDir = "/var/lib/keelson"

var everything = []string{cluster, "Pool/fast", "Filesystem/shared", "ObjectStore/s3"}

// startStorage makes a cluster on the first disk of each node, with block, file and S3 storage, and starts their clients.
func startStorage(w *scenario.World, image string) *clients {
	w.Put(cluster, "driver: ceph, profile: Small, storage: [{disks: {pathRegex: lab-.*-a$}}], image: keelson.local/"+image)
	w.Put("Pool/fast", "cluster: main, failover: Automatic")
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	c := startClients(w, "node2", "node3")
	c.startPuts(w)
	return c
}

func TestChaos(t *testing.T) {
	w := scenario.Bare(t, lab.DefaultSize)
	for _, node := range []string{"node1", "node2", "node3"} {
		w.On(node, fmt.Sprintf("mkfs.ext4 -q -m 0 %[1]s 2G; mkdir -p %[2]s; echo %[1]s %[2]s ext4 defaults >>/etc/fstab; mount %[2]s", lab.DiskPath(node, "b"), dataDir))
	}
	w.Keelson("install")
	r := newRun(w, startStorage(w, "ceph:20"), anyFaults)
	for r.hasRoom() {
		r.round()
	}
	r.finish(everything...)

	w.Step("the audit fails when data is really damaged", func(w *scenario.World) {
		for kind, pool := range map[string]string{"block": "fast", "files": "shared.fs.data", "s3": "s3.s3.data"} {
			a := r.clients.acknowledged(kind)[0]
			w.AsAdmin(fmt.Sprintf(damageScript, pool, fmt.Sprintf("record %d of %s", a.record, a.writer)))
		}
		for kind, err := range r.clients.audit(w) {
			w.Refused(err, fmt.Sprintf("record %d is ", r.clients.acknowledged(kind)[0].record))
		}
	})
}

// damageScript changes one letter of a record in Ceph's own objects, underneath the volume or the gateway.
const damageScript = `python3 - <<'END'
import rados
with rados.Rados(conffile="") as cluster, cluster.open_ioctx(%q) as pool:
    for found in list(pool.list_objects()):
        if (at := pool.read(found.key, 4 << 20).find(b%q)) >= 0:
            pool.write(found.key, b"R", at)
END`

// TestChaosDuringJobs goes on with faults for as long as each job takes.
func TestChaosDuringJobs(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	r := newRun(w, startStorage(w, "ceph:18"), outagesOnly)
	during := func(job string, done func() error) {
		const mostRounds = 40
		w.Log(job)
		for rounds := 0; rounds == 0 || done() != nil; rounds++ {
			if rounds == mostRounds {
				w.Fatalf("after %d rounds: %v", rounds, done())
			}
			r.round()
		}
	}
	isDone := func(line string, parts ...string) func() error {
		return func() error {
			out, err := w.TryCeph(line)
			return errors.Join(err, scenario.Holds(out, parts...))
		}
	}

	w.Put("Bucket/vault", "store: s3, bucketName: vault")
	keys := w.OpenBucket("vault").Env
	w.AddTarget("offsite", keys["AWS_ENDPOINT_URL"]+"/vault", scenario.BackupPassword, keys)
	w.Settled("BackupTarget/offsite")
	w.Kubectl("label", "pvc/block", "pvc/files", "backup=yes")
	w.Put("BackupPolicy/volumes", `target: offsite, selector: {matchLabels: {backup: "yes"}}`)
	saved := point{before: r.clients.soFar()}
	w.Put("Backup/shaken", "policy: volumes")
	during("a backup", func() error { return w.Check("Backup/shaken", v1alpha1.ConditionReady, true) })
	saved.after = r.clients.soFar()

	w.Keelson("disk", "remove", "--yes", "--wait=false", lab.DiskPath("node4", "a"))
	during("a retirement", isDone("osd stat", "3 osds: 3 up"))

	w.Patch(cluster, "image: keelson.local/ceph:20")
	during("an upgrade", isDone("osd dump", "require_osd_release tentacle"))
	r.finish(everything...)

	restored := *w
	restored.Namespace = "restored"
	w.Kubectl("create", "namespace", restored.Namespace)
	w.Keelson("backup", "restore", "shaken", "-n", w.Namespace, "--into", restored.Namespace, "--yes")
	for kind := range classes {
		restored.Launch(kind, "node1", kind)
		w.Must(saved.audit(&restored, kind, kind))
	}
}

// TestChaosOnMachine strikes a virtual machine that has the kernel's clients, and one of two replicas on an encrypted OSD.
func TestChaosOnMachine(t *testing.T) {
	w := scenario.WithMachine(t, "")
	w.Kubectl("-n", v1alpha1.Namespace, "create", "secret", "generic", "disk-key", "--from-literal=key=a key that exists only in this lab")
	w.Put(cluster, "driver: ceph, image: keelson.local/ceph:20, profile: Small, encryption: {secretName: disk-key}, "+
		"placement: {osd: {tolerations: [{key: "+scenario.MachineTaint+", operator: Exists}]}}, "+
		"storage: [{nodes: [node1], disks: {pathRegex: lab-.*-a$}}, {nodes: [node2], encrypted: true, disks: {pathRegex: lab-.*-a$}}]")
	w.Put("Pool/fast", "cluster: main, replicas: 2")
	w.Put("Filesystem/shared", "cluster: main, replicas: 2")
	c := startClients(w, scenario.Machine, scenario.Machine)
	w.Must(scenario.Holds(w.On(scenario.Machine, "lsblk -nro NAME,TYPE; findmnt -nro FSTYPE -t ceph"), "rbd0", "crypt", "\nceph"))
	r := newRun(w, c, machineFaults)
	for r.hasRoom() {
		r.round()
	}
	r.finish(cluster, "Pool/fast", "Filesystem/shared")
}
