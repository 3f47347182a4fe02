//go:build lab

package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// TestMonitoring has a real Prometheus watch two releases of Ceph that share the nodes' network.
func TestMonitoring(t *testing.T) {
	w := scenario.Bare(t, lab.DefaultSize)
	w.Keelson("install", "--monitor-label", "release=watch")
	w.ApplyFile("quickstart.yaml")
	w.Ready(cluster)
	w.Put("StorageCluster/old", "driver: ceph, image: keelson.local/ceph:18, profile: Small, ceph: {monitors: {count: 1}}, storage: [{nodes: [node1, node2], disks: {pathRegex: 'lab-.*-b$'}}]")
	w.Put("Pool/old", "cluster: old, replicas: 2")
	w.Kubectl("apply", "-f", scenario.Path("internal", "monitoring", "testdata", "crds.yaml"))
	p := startPrometheus(w)
	w.Ready("Pool/fast", "Pool/old")
	w.ApplyFile("writer.yaml")
	system := *w
	system.Namespace = v1alpha1.Namespace

	w.Step("each cluster's managers have a port of their own", func(w *scenario.World) {
		system.FieldIs("service/main-metrics", ".spec.ports[0].port", "9283")
		system.FieldIs("service/old-metrics", ".spec.ports[0].port", "9284")
		// The targets are each cluster's active manager, and both operators.
		p.shows(w, `sum(up) == 4 and count(up) == 4`, `count(keelson_build_info) == 1`,
			`count(ceph_osd_metadata{storage_cluster="main", ceph_version=~"ceph version 20.*"}) == 3`,
			`count(ceph_osd_metadata{storage_cluster="old", ceph_version=~"ceph version 18.*"}) == 2`)
	})
	w.Step("the ServiceMonitors select the same Services", func(w *scenario.World) {
		system.FieldIs("prometheusrule/keelson-alerts", ".metadata.labels.release", "watch")
		system.FieldIs("configmap/keelson-dashboard", ".metadata.labels.grafana_dashboard", "1")
		system.Delete("configmap/keelson-dashboard", "--wait=false")
		w.Within(10*time.Second, func() error { return scenario.Failure(system.TryKubectl("get", "configmap/keelson-dashboard")) })
		for monitor, want := range map[string]string{"keelson-operator": "keelson-operator-metrics", "keelson-cluster": "main-metrics old-metrics"} {
			selector := strings.NewReplacer(`":"`, "=", `{"`, "", `"}`, "").Replace(system.Field("servicemonitor/"+monitor, ".spec.selector.matchLabels"))
			scenario.Equal(w, "what "+monitor+" selects", system.Kubectl("get", "services", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}"), want)
			scenario.Equal(w, "its port", system.Field("servicemonitor/"+monitor, ".spec.endpoints[0].port"), system.Field("service/"+strings.Fields(want)[0], ".spec.ports[0].name"))
		}
	})
	var before []string
	began := time.Now()
	w.Step("every query of the dashboard has data", func(w *scenario.World) {
		before = monitoringWrites(w)
		queries := slices.Concat(dashboardQueries(w, "main"), dashboardQueries(w, "old"))
		p.shows(w, queries...)
		w.Logf("%d queries", len(queries))
		p.shows(w, `ceph_pool_wr_bytes{storage_cluster="main"} > 32e6`, `keelson_csi_call_duration_seconds_count{method="CreateVolume", code="OK"}`)
	})
	w.Step("at rest, nothing is written and nothing alerts", func(w *scenario.World) {
		p.shows(w, `absent(ALERTS)`)
		// Longer than the operator's time between passes.
		time.Sleep(time.Until(began.Add(35 * time.Second)))
		scenario.Equal(w, "writes", strings.Join(monitoringWrites(w), "\n"), strings.Join(before, "\n"))
		operator := w.OperatorPod()
		var own, mapped int
		_, err := fmt.Sscanf(w.On(operator.Spec.NodeName, `grep -E 'Rss(Anon|File)' /proc/$(pgrep -f '^keelsond operator')/status`), "RssAnon: %d kB\nRssFile: %d kB", &own, &mapped)
		w.Must(err)
		w.Logf("the operator has %d MiB of its own, and %d MiB of program and libraries mapped", own>>10, mapped>>10)
		scenario.Equal(w, "its own memory is under 80 MiB", own < 80<<10, true)
	})
	w.Step("a BackupPolicy's newest Backup is measured", func(w *scenario.World) {
		w.Put("BackupPolicy/all", `schedule: "@yearly"`)
		w.Put("Backup/first", "policy: all")
		p.shows(w, `keelson_backup_left_out_items{policy="default/all"} == 0`, `keelson_backup_due_timestamp_seconds > time()`)
	})
	w.Step("a cluster that has no manager is not measured", func(w *scenario.World) {
		p.shows(w, `keelson_cluster_measured{storage_cluster="old"} == 1`)
		w.Kubectl("annotate", "StorageCluster/old", v1alpha1.AnnotationPaused+"=true")
		w.Is("StorageCluster/old", v1alpha1.ConditionReconciling, false, "Paused")
		system.Kubectl("scale", "deploy", "-l", v1alpha1.LabelCluster+"=old,"+v1alpha1.LabelDaemon+"=mgr", "--replicas", "0")
		p.shows(w, `keelson_cluster_measured{storage_cluster="old"} == 0`)
		p.shows(w, `ALERTS{alertname="KeelsonClusterNotMeasured", storage_cluster="old"}`, `absent(ALERTS{alertname="KeelsonClusterNotMeasured", storage_cluster="main"})`)
	})
	w.Step("the standby manager takes over, and a lost node is noticed", func(w *scenario.World) {
		standby := standbyManager(w)
		w.Ceph("mgr fail")
		p.shows(w, fmt.Sprintf(`ceph_mgr_status{storage_cluster="main", ceph_daemon="mgr.%s"} == 1`, standby))
		node := w.NodeWithoutOperator()
		w.Must(w.Lab.NodeOff(w.Ctx(), node))
		for _, alert := range []string{"KeelsonDaemonsDown", "KeelsonClusterDegraded", "KeelsonCephQuorumAtRisk", "KeelsonDataAtRisk"} {
			p.shows(w, fmt.Sprintf(`ALERTS{alertname=%q, storage_cluster="main"}`, alert))
		}
	})
	w.Step("every metric that a rule names exists", func(w *scenario.World) {
		for _, name := range regexp.MustCompile(`\b(keelson|ceph)_\w+`).FindAllString(monitoringFile(w, "alerts.yaml"), -1) {
			// The first is a label. The second needs another site, so TestCollector checks it.
			if name != "ceph_daemon" && name != "keelson_store_last_sync_timestamp_seconds" {
				p.shows(w, "count_over_time("+name+"[10m])")
			}
		}
	})
}

func standbyManager(w *scenario.World) string {
	return scenario.CephJSON[struct{ Standbys []struct{ Name string } }](w, "mgr dump").Standbys[0].Name
}

// monitoringWrites lists the API server's counts of writes to the kinds that monitoring uses, and Ceph's own record of its commands.
func monitoringWrites(w *scenario.World) []string {
	counts := regexp.MustCompile(`apiserver_request_total.*resource="(services|configmaps|servicemonitors|prometheusrules)".*verb="(POST|PUT|PATCH|APPLY|DELETE)".*`)
	commands := regexp.MustCompile(`.*entity='client.admin'.*prometheus.*`).FindAllString(w.Ceph("log last 10000 info audit"), -1)
	scenario.Equal(w, "Ceph has recorded the commands that set the module up", len(commands) > 0, true)
	return append(counts.FindAllString(w.Kubectl("get", "--raw", "/metrics"), -1), commands...)
}
