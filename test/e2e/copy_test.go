//go:build lab

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

const (
	// The hole is larger than a copy could fill unnoticed.
	makeOddFiles = `cd /data; mkdir dir; head -c 1M /dev/urandom >dir/a; ln dir/a b; ln -s dir/a link; mkfifo fifo; truncate -s 512M sparse; echo end >>sparse
chown 1000:2000 dir/a; chmod 4750 dir/a; setfattr -n user.colour -v red dir/a; setfacl -m u:1234:rw b; setfacl -d -m g:55:rx dir; touch -d 2020-01-01 dir; sync dir/a sparse dir .`
	describeFiles = `cd /data; find . -mindepth 1 -printf '%p %y %m %U:%G %Ts\n' | sort; stat -c %h b; cksum b sparse; getfacl -n b dir; getfattr -d b`
)

func TestCopies(t *testing.T) {
	w := scenario.Fresh(t, scenario.TwoNodes)
	tryCopies(w, "node2")

	w.Step("a copy outlasts the operator, and one that is abandoned leaves nothing", func(w *scenario.World) {
		w.Await(func() error { return scenario.Failure(w.TryKeelson("volume", "purge", "default/block", "--yes")) })
		w.Claim("large", "fast", "16Gi", scenario.Raw)
		w.Bound("large")
		w.Claim("abandoned", "slow", "16Gi", scenario.Raw, scenario.FromClaim("large"))
		w.Await(func() error { return w.Told("abandoned", "% copied") })
		w.CrashOperator()
		w.Delete("pvc/abandoned")
		w.FieldIs("pv", `.items[?(@.spec.claimRef.namespace=="keelson-system")].metadata.name`, "")
		w.Await(func() error {
			left := w.Kubectl("-n", v1alpha1.Namespace, "get", "jobs,configmaps", "-l", "velero.io/exclude-from-backup", "-o", "name")
			return scenario.Holds("left: "+left+". "+w.Keelson("volume", "trash"), "left: . The trash is empty")
		})
		scenario.Equal(w, "the volumes in the other Pool", w.Keelson("tool", "main", "--", "rbd", "ls", "slow"), w.Bound("moved"))
	})
	w.Step("a damaged filesystem is repaired by the command that its Event names", func(w *scenario.World) {
		w.Claim("damaged", "fast", "64Mi")
		w.Pod("damaged", "node2", "damaged")
		sum, volume := w.Write("damaged", "file", 1), w.Bound("damaged")
		w.Delete("pod/damaged")
		w.Await(func() error {
			return scenario.Holds(w.On("node2", "test -e /dev/keelson/"+volume+" || echo released"), "released")
		})
		w.AsAdmin("head -c 2048 /dev/zero >/tmp/zeros; rados -p fast put --offset 1 $(rbd info fast/" + volume + " | sed -n 's/.*block_name_prefix: //p').0000000000000000 /tmp/zeros")
		w.Launch("damaged", "node2", "damaged")
		w.Await(func() error { return w.Told("damaged", "keelson volume repair "+volume) })
		w.Refused(scenario.Failure(w.TryKeelson("volume", "repair", volume, "--yes")), "must stop first: damaged")
		w.Delete("pod/damaged")
		w.Must(scenario.Holds(w.Keelson("volume", "repair", volume, "--yes"), "Took the snapshot damaged-before-repair-", "Repaired"))
		w.Pod("damaged", "node1", "damaged")
		w.Reads("damaged", "file", sum)
	})
	w.Step("Kubernetes and Velero each find exactly one snapshot class", func(w *scenario.World) {
		const isDefault = `.items[?(@.metadata.annotations.snapshot\.storage\.kubernetes\.io/is-default-class=="true")].metadata.name`
		const isVeleros = `.items[?(@.metadata.labels.velero\.io/csi-volumesnapshot-class=="true")].metadata.name`
		w.FieldIs("volumesnapshotclasses", isVeleros, "csi.keelson.dev")
		w.Kubectl("label", "volumesnapshotclass", "slow", "velero.io/csi-volumesnapshot-class=true")
		w.FieldIs("volumesnapshotclasses", isVeleros, "slow")
		w.FieldIs("volumesnapshotclasses", isDefault, "csi.keelson.dev")
	})
}

// On the machine, the jobs have the kernel's clients.
func TestCopiesOnMachine(t *testing.T) {
	tryCopies(scenario.WithMachine(t, ""), machine)
}

// jobsOn keeps new pods off node1, and lets them onto the other node.
func jobsOn(w *scenario.World, node string) {
	_, _ = w.TryKubectl("taint", "node", node, scenario.MachineTaint+"-")
	w.Kubectl("taint", "node", "node1", scenario.MachineTaint+":NoSchedule")
}

// tryCopies has the jobs run on one node.
func tryCopies(w *scenario.World, node string) {
	const oneReplica = "cluster: main, replicas: 1, allowNoRedundancy: true"
	w.CephOnNode1()
	w.Put("Pool/slow", oneReplica+", storageClass: {fsType: xfs}")
	w.Settled("Pool/fast", "Pool/slow", "Filesystem/shared")
	w.Claim("block", "fast", "64Mi")
	w.Claim("files", "shared", "1Gi", scenario.Mode(corev1.ReadWriteMany))
	w.Launch("block", "node1", "block")
	w.Pod("files", "node1", "files", scenario.Tools)
	w.Running("block")
	sum := w.Write("block", "file", 2)
	w.In("files", makeOddFiles)
	want := w.In("files", describeFiles)
	w.Must(scenario.Holds(want, "user:1234:rw-", "default:group:55:r-x", `user.colour="red"`))
	w.Snapshot("files", "", "files")

	jobsOn(w, node)
	w.Claim("moved", "slow", "512Mi", scenario.FromClaim("block"))
	w.Claim("restored", "shared", "1Gi", scenario.FromSnapshot("files"))
	w.Step("a block volume is cloned into another Pool, thinly, though its source is deleted meanwhile", func(w *scenario.World) {
		w.Claim("view", "shared", "1Gi", readOnlyMany, scenario.FromSnapshot("files"))
		w.Bound("view")
		w.Await(func() error {
			return scenario.Holds(w.Field("pvc/block", ".metadata.finalizers"), "cloning-protection")
		})
		w.Kubectl("delete", "pod/block", "pvc/block", "volumesnapshot/files", "--wait=false")
		w.Pod("moved", "node1", "moved")
		w.Reads("moved", "file", sum)
		if used := strings.Count(w.Keelson("tool", "main", "--", "rados", "-p", "slow", "ls"), "rbd_data."); used > 30 {
			w.Errorf("the copy has %d objects", used)
		}
	})
	w.Step("a restored file volume has ACLs, attributes, hard links and holes", func(w *scenario.World) {
		w.Pod("restored", "node1", "restored", scenario.Tools)
		scenario.Equal(w, "the files", w.In("restored", describeFiles), want)
		data := regexp.MustCompile(`data pools: \[.*?(\S+) \]`).FindStringSubmatch(w.Ceph("fs ls"))[1]
		if objects := strings.Count(w.Keelson("tool", "main", "--", "rados", "-p", data, "ls"), "\n"); objects > 30 {
			w.Errorf("the filesystem has %d objects", objects)
		}
	})
	w.Kubectl("taint", "node", "node1", scenario.MachineTaint+"-")
}
