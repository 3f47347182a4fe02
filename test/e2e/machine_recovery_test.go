//go:build lab

package e2e_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// TestRecoveryOfCeph18OnMachine shows that the kernel's clients work with the large IDs and epochs that follow a recovery.
func TestRecoveryOfCeph18OnMachine(t *testing.T) {
	w := scenario.WithMachine(t, "")
	const layout = "cluster: main, replicas: 1, allowNoRedundancy: true"
	w.Put(cluster, strings.Replace(scenario.OnNode1, "ceph:20", "ceph:18", 1))
	w.Put("Pool/fast", layout)
	w.Put("Filesystem/shared", layout)
	w.Claim("block", "fast", "64Mi")
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	claims, sums := []string{"block", "files"}, map[string]string{}
	for _, claim := range claims {
		w.Pod(claim, "node1", claim)
		sums[claim] = w.Write(claim, "file", 2)
	}
	w.Delete("pods", "--all")
	w.Settled(cluster, "Pool/fast", "Filesystem/shared")

	w.On("node1", "mv /var/lib/keelson/main/mon-a /var/lib/keelson/lost")
	w.Kill(w.Daemons("mon")[0])
	recoverQuorum(w, "osds")
	w.Ready(cluster, "Pool/fast", "Filesystem/shared")

	for _, claim := range claims {
		w.Pod(claim, scenario.Machine, claim)
		w.Reads(claim, "file", sums[claim])
		sums[claim] = w.Write(claim, "file", 2)
	}
	w.Must(scenario.Holds(w.On(scenario.Machine, "lsblk -nro NAME /dev/rbd0; findmnt -nro FSTYPE -t ceph"), "rbd0", "\nceph"))
	w.Delete("pods", "--all")
	for _, claim := range claims {
		w.Pod(claim, "node1", claim)
		w.Reads(claim, "file", sums[claim])
	}
}
