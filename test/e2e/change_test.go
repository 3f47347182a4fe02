//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

const cluster = "StorageCluster/main"

// loaded starts a pod of the class's name that writes, syncs and checks until the returned function is called.
func loaded(w *scenario.World, class, node string) (finish func()) {
	w.Helper()
	w.Claim(class, class, "128Mi")
	w.Pod(class, node, class)
	sum := w.Write(class, "file", 24)
	load := w.StartLoad(class)
	return func() {
		w.Helper()
		load.Stop()
		scenario.Equal(w, "the file", w.In(class, "dd if=/data/file iflag=direct bs=1M 2>/dev/null | sha256sum"), sum)
	}
}

// podsOf identifies the processes of some types of daemon.
func podsOf(w *scenario.World, types ...string) string {
	var ids []string
	for _, daemonType := range types {
		for _, pod := range w.Daemons(daemonType) {
			ids = append(ids, fmt.Sprint(pod.Name, "/", pod.Status.ContainerStatuses[0].RestartCount))
		}
	}
	return strings.Join(ids, " ")
}

// restarted waits until no pod of an earlier podsOf is left, and the cluster has settled.
func restarted(w *scenario.World, before string, types ...string) {
	w.Helper()
	w.Await(func() error {
		now := strings.Fields(podsOf(w, types...))
		if len(now) != len(strings.Fields(before)) || slices.ContainsFunc(now, func(id string) bool { return strings.Contains(before, id) }) {
			return fmt.Errorf("the pods were %s, and are %s", before, now)
		}
		return nil
	})
	w.Settled("StorageCluster/" + w.Cluster)
}

func monitorsAre(w *scenario.World, n int) {
	w.Helper()
	w.CephSays("mon stat", fmt.Sprintf(" %d mons", n))
	w.FieldIs(cluster, `.status.daemons[?(@.type=="mon")].up`, strconv.Itoa(n))
	w.Await(func() error { return scenario.Holds(fmt.Sprint(len(w.Daemons("mon"))), strconv.Itoa(n)) })
}

func TestGrow(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.Kubectl("label", "node", "node1", "storage=yes")
	w.Put(cluster, small+"storage: [{nodeSelector: {matchLabels: {storage: 'yes'}}, disks: {all: true}}]")
	w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true, failureDomain: disk")
	w.Put("ClientKey/key", "cluster: main, pools: [fast], secret: {namespace: default, name: key}")
	finish := loaded(w, "fast", "node2")
	keyLists := func(w *scenario.World, n int) {
		w.Await(func() error {
			return scenario.Holds(fmt.Sprint(strings.Count(w.Secret("default", "key")["monitors"], ":3300")), strconv.Itoa(n))
		})
	}

	w.Step("a single node does not block a drain", func(w *scenario.World) {
		w.Kubectl("drain", "node1", "--ignore-daemonsets", "--delete-emptydir-data", "--dry-run=server", "--timeout=30s")
	})
	w.Step("one node grows to three", func(w *scenario.World) {
		w.Kubectl("label", "node", "node2", "node3", "storage=yes")
		w.Patch("Pool/fast", "replicas: 3, failureDomain: host")
		monitorsAre(w, 3)
		w.Settled(cluster, "Pool/fast")
		w.Healthy()
		w.Is(cluster, v1alpha1.ConditionRedundant, true)
		w.FieldIs("Pool/fast", ".status.protection", "3 copies by host")
		keyLists(w, 3)
	})
	w.Step("the number of monitors goes down and up", func(w *scenario.World) {
		w.Patch(cluster, "ceph: {monitors: {count: 1}}")
		monitorsAre(w, 1)
		keyLists(w, 1)
		w.Patch(cluster, "ceph: {monitors: {count: 5}}")
		w.Stalled(cluster, "5 monitors need 5 nodes, and 3 can have one")
		w.Patch(cluster, "ceph: {monitors: {count: 3}}")
		monitorsAre(w, 3)
		w.Settled(cluster)
	})
	w.Step("a node that drops out of the spec keeps serving", func(w *scenario.World) {
		before := podsOf(w, "mon", "osd")
		w.Kubectl("label", "node", "node3", "storage-")
		w.Is(cluster, v1alpha1.ConditionNotice, true, "no longer selects node3:/dev/", "stays on node3")
		w.Healthy()
		scenario.Equal(w, "the daemons", podsOf(w, "mon", "osd"), before)
	})
	finish()
}

func TestSettings(t *testing.T) {
	w := scenario.Quickstart(t)
	finish := loaded(w, "fast", "node1")
	config := func(w *scenario.World, text string) {
		w.Kubectl("patch", cluster, "--type", "json", "-p", `[{"op": "add", "path": "/spec/ceph", "value": {"config": `+text+`}}]`)
	}
	everything := podsOf(w, "mon", "mgr", "osd")

	w.Step("live options are set and reset, and others' are left alone", func(w *scenario.World) {
		w.Ceph("config set osd osd_scrub_begin_hour 3")
		config(w, `{"osd": {"osd_max_scrubs": "7", "osd_max_scrubz": "1", "osd_scrub_end_hour": "never"}}`)
		w.Stalled(cluster, "osd_max_scrubz is not applied: Ceph has no such option", "osd_scrub_end_hour is not applied")
		w.CephSays("tell osd.0 config get osd_max_scrubs", `"7"`)
		w.Ceph("config set osd osd_max_scrubs 5")
		w.CephSays("config get osd osd_max_scrubs", "7")
		config(w, `{}`)
		w.Settled(cluster)
		dump := w.Ceph("config dump")
		scenario.Equal(w, "only the administrator's option is left", strings.Contains(dump, "osd_scrub_begin_hour") && !strings.Contains(dump, "osd_max_scrubs"), true)
		scenario.Equal(w, "the daemons", podsOf(w, "mon", "mgr", "osd"), everything)
	})
	w.Step("an option that is read at the start restarts just its daemon", func(w *scenario.World) {
		others := podsOf(w, "mon", "mgr")
		osds := strings.Fields(podsOf(w, "osd"))
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}}`)
		w.Await(func() error {
			if now := podsOf(w, "osd"); strings.Contains(now, osds[1]) || len(strings.Fields(now)) < 3 {
				return errors.New("osd.1 has not restarted")
			}
			return nil
		})
		w.Settled(cluster)
		w.CephSays("tell osd.1 config get osd_op_num_shards", `"3"`)
		w.Must(scenario.Holds(podsOf(w, "mon", "mgr", "osd"), others, osds[0], osds[2]))
	})
	w.Step("changed resources roll just the daemons concerned", func(w *scenario.World) {
		managers, others := podsOf(w, "mgr"), podsOf(w, "mon", "osd")
		w.Patch(cluster, "resources: {mgr: {requests: {cpu: 60m}}}")
		restarted(w, managers, "mgr")
		scenario.Equal(w, "the other daemons", podsOf(w, "mon", "osd"), others)
	})
	w.Step("a setting that has cut the operator off is undone by an edit", func(w *scenario.World) {
		monitors := podsOf(w, "mon")
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}, "client.admin": {"ms_inject_socket_failures": "1"}}`)
		w.Is(cluster, v1alpha1.ConditionReady, false, "Ceph cannot be reached")
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}}`)
		w.Settled(cluster)
		scenario.Equal(w, "the option is set", strings.Contains(w.Ceph("config dump"), "ms_inject"), false)
		scenario.Equal(w, "the monitors", podsOf(w, "mon"), monitors)
	})
	w.Step("a setting that keeps one monitor out is undone by an edit", func(w *scenario.World) {
		others := strings.Fields(podsOf(w, "mon"))[:2]
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}, "mon.c": {"ms_inject_socket_failures": "1"}}`)
		w.CephSays("health detail", "mon.c (rank", "out of quorum")
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}}`)
		w.Healthy()
		w.Settled(cluster)
		w.Must(scenario.Holds(podsOf(w, "mon"), others...))
	})
	w.Step("a setting that has cost the quorum is undone by an edit", func(w *scenario.World) {
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}, "mon": {"ms_inject_socket_failures": "1"}}`)
		w.Is(cluster, v1alpha1.ConditionReady, false, "Ceph cannot be reached")
		config(w, `{"osd.1": {"osd_op_num_shards": "3"}}`)
		w.Ready(cluster)
		w.Await(func() error {
			out, err := w.TryCeph("config dump")
			if strings.Contains(out, "ms_inject") {
				return errors.New("the option is still set")
			}
			return err
		})
		w.Settled(cluster)
		w.Healthy()
	})
	finish()
	w.Spoil()
}

func TestDrain(t *testing.T) {
	w := scenario.Quickstart(t)
	finish := loaded(w, "fast", "node1")
	drain := func(w *scenario.World, node, timeout string) error {
		return scenario.Failure(w.TryKubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", timeout))
	}
	w.Is("StorageNode/main.node2", v1alpha1.ConditionDrainable, true, "Safe")
	w.Must(drain(w, "node2", "3m"))
	w.CephSays("health detail", "host node2 has flags noout")
	w.Refused(drain(w, "node3", "12s"), "disruption budget")
	w.Is("StorageNode/main.node3", v1alpha1.ConditionDrainable, false, "node2 cordoned for a drain")
	w.CephSays("osd stat", "2 up", "3 in")
	w.Kubectl("uncordon", "node2")
	w.Must(drain(w, "node3", "3m"))

	w.Step("the flag expires", func(w *scenario.World) {
		w.CephSays("health detail", "host node3 has flags noout")
		w.Ceph(`config-key set keelson/v1/drain/node3 {"bucket":"node3","until":"2001-01-01T00:00:00Z"}`)
		w.CephSays("osd dump --format json", `"crush_node_flags":{}`)
	})
	w.Kubectl("uncordon", "node3")
	w.Healthy()
	finish()
}

func TestDrainZone(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	for node, zone := range map[string]string{"node1": "a", "node2": "b", "node3": "c", "node4": "c"} {
		w.Kubectl("label", "node", node, corev1.LabelTopologyZone+"="+zone)
	}
	w.Put(cluster, small+firstDisks)
	w.Put("Pool/fast", "cluster: main, failureDomain: zone")
	finish := loaded(w, "fast", "node1")
	// By host, the manager's pool could have two copies in one zone, and would hold up the drain.
	w.CephSays("osd pool get .mgr crush_rule", "zone")
	w.Settled(cluster)
	w.Kubectl("drain", "node3", "node4", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", "3m")
	w.CephSays("osd stat", "2 up", "4 in")
	w.Refused(scenario.Failure(w.TryKubectl("drain", "node2", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", "10s")), "disruption budget")
	w.Is("StorageNode/main.node2", v1alpha1.ConditionDrainable, false, "node3, node4 cordoned for a drain")
	w.Kubectl("uncordon", "node2", "node3", "node4")
	w.Healthy()
	finish()
}
