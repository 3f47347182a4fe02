//go:build lab

package e2e_test

import (
	"fmt"
	"regexp"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// TestSeveralClusters runs one cluster on the pod network and one on IPv6, on the same nodes.
func TestSeveralClusters(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 2, IPv6: true})
	w.Put(cluster, small+firstDisks+", network: {mode: Pod}")
	w.Put("StorageCluster/six", small+"storage: [{disks: {pathRegex: 'lab-.*-b$'}}], network: {family: IPv6}")
	w.Put("Pool/fast", "cluster: main")
	w.Put("Pool/six", "cluster: six")
	w.Settled(cluster, "StorageCluster/six", "Pool/fast", "Pool/six")
	finish := loaded(w, "fast", "node1")
	six := *w
	six.Cluster = "six"

	w.Step("IPv6", func(w *scenario.World) {
		w.Cluster = "six"
		w.Healthy()
		w.Must(scenario.Holds(w.Ceph("mon dump")+w.Ceph("osd dump"), "v2:[fd00:200::11]:330", "v2:[fd00:200::13]:68"))
		roundTrip(w, "six", "node2", "node3")
	})
	w.Step("on the pod network, monitors keep their addresses", func(w *scenario.World) {
		w.Must(scenario.Holds(w.Ceph("mon dump")+w.Ceph("osd dump"), "v2:10.96.", "v2:10.244."))
		address := func() string {
			return w.Kubectl("-n", v1alpha1.Namespace, "get", "service/main-mon-a", "--ignore-not-found", "-o", "jsonpath={.spec.clusterIP}")
		}
		before := address()
		w.Delete("-n", v1alpha1.Namespace, "service/main-mon-a", "pod/"+w.Daemons("mon")[0].Name)
		w.Await(func() error { return scenario.Holds(address(), before) })
		w.CephSays("mon stat", "quorum 0,1,2", before)
		w.Healthy()
		w.Refused(scenario.Failure(w.TryKubectl("patch", cluster, "--type", "merge", "-p", `{"spec":{"network":null}}`)), "network.mode cannot change")
	})
	w.Step("a cluster that hangs holds up no other", func(w *scenario.World) {
		for _, pod := range six.Daemons("mon") {
			w.Signal(pod, "STOP")
		}
		for i := range 20 {
			w.Put(fmt.Sprint("Pool/stuck", i), "cluster: six")
		}
		w.Is("StorageCluster/six", v1alpha1.ConditionReady, false, "cannot be reached")
		w.Put("Pool/more", "cluster: main")
		w.Claim("more", "more", "32Mi")
		w.Bound("more")
	})
	finish()
}

func TestNetworksAndEncryption(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	for i := 1; i <= 3; i++ {
		w.On(fmt.Sprint("node", i), fmt.Sprintf("ip addr add 10.201.0.%[1]d/24 dev eth0; ip addr add 10.202.0.%[1]d/24 dev eth0", i))
	}
	w.Put(cluster, small+firstDisks)
	w.Put("Pool/fast", "cluster: main")
	finish := loaded(w, "fast", "node1")
	w.Settled(cluster)
	before := podsOf(w, "mon", "mgr", "osd")
	w.Patch(cluster, "network: {publicCIDRs: [10.201.0.0/24], clusterCIDRs: [10.202.0.0/24]}, ceph: {encryptInTransit: true}")
	restarted(w, before, "mon", "mgr", "osd")
	w.Healthy()
	maps := w.Ceph("mon dump") + w.Ceph("osd dump")
	w.Must(scenario.Holds(maps, "10.201.0.3:3300", "10.201.0.3:68", "10.202.0.3:68"))
	scenario.Equal(w, "the nodes' first addresses are in use", regexp.MustCompile(`v2:10\.200\.`).MatchString(maps), false)
	finish()

	w.Step("a client that will not encrypt is refused", func(w *scenario.World) {
		w.AsAdmin("rados -p fast stat rbd_info")
		w.Must(scenario.Holds(w.AsAdmin("timeout 10 rados --ms-client-mode crc -p fast stat rbd_info 2>&1 || echo refused"), "refused"))
	})
}
