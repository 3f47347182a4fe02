package monitoring

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/program"
)

func TestCollector(t *testing.T) {
	scheme, err := program.Scheme()
	cache := fake.NewClientBuilder().WithScheme(scheme)
	for object, text := range map[client.Object]string{
		&v1alpha1.StorageCluster{}: `{metadata: {name: new}}`,
		&v1alpha1.StorageCluster{}: `{metadata: {name: main}, status: {measuredAt: "2026-01-01T00:00:00Z", conditions: [{type: Measured, status: "True", reason: Measured}],
			capacity: {total: 3Ki, used: 1Ki, available: 2Ki}, problems: [{code: LOST, dataAtRisk: true}]}}`,
		&v1alpha1.StorageNode{}: `{metadata: {name: main.a}, spec: {cluster: main, node: a}, status: {devices: [
			{id: one, path: /dev/sdb, missing: true, use: {up: true}}, {id: two, path: /dev/sdb, use: {up: true, percent: 81}}, {id: new, path: /dev/sdc}]}}`,
		&v1alpha1.ObjectStore{}: `{metadata: {name: s3}, spec: {cluster: main}, status: {replication: {lastSync: "2026-01-01T00:00:00Z"}}}`,
		&v1alpha1.Bucket{}:      `{metadata: {name: b, namespace: one}, spec: {store: s3}, status: {conditions: [{type: Ready, status: "True", reason: Ready}]}}`,
		&v1alpha1.Bucket{}:      `{metadata: {name: b, namespace: two}, spec: {store: typo}, status: {conditions: [{type: Ready, status: Unknown, reason: New}]}}`,
	} {
		err = errors.Join(err, yaml.UnmarshalStrict([]byte(text), object))
		cache.WithObjects(object)
	}
	if err != nil {
		t.Fatal(err)
	}
	reader := cache.Build()
	if err := testutil.CollectAndCompare(&collector{reader, func(string) time.Time { return time.Now() }}, strings.NewReader(`
# HELP keelson_cluster_used_bytes Raw space in use.
# TYPE keelson_cluster_used_bytes gauge
keelson_cluster_used_bytes{storage_cluster="main"} 1024
# HELP keelson_cluster_problem 1 for each thing that the storage system warns of.
# TYPE keelson_cluster_problem gauge
keelson_cluster_problem{code="LOST",data_at_risk="true",storage_cluster="main"} 1
# HELP keelson_condition Whether a condition of an object is true.
# TYPE keelson_condition gauge
keelson_condition{kind="Bucket",name="one/b",reason="Ready",storage_cluster="main",type="Ready"} 1
keelson_condition{kind="StorageCluster",name="main",reason="Measured",storage_cluster="main",type="Measured"} 1
keelson_condition{kind="Bucket",name="two/b",reason="New",storage_cluster="",type="Ready"} 0
# HELP keelson_device_up Whether a device is there and its daemon serves.
# TYPE keelson_device_up gauge
keelson_device_up{id="one",node="a",path="/dev/sdb",storage_cluster="main"} 0
keelson_device_up{id="two",node="a",path="/dev/sdb",storage_cluster="main"} 1
# HELP keelson_device_used_ratio How full a device is, from 0 to 1.
# TYPE keelson_device_used_ratio gauge
keelson_device_used_ratio{id="two",node="a",path="/dev/sdb",storage_cluster="main"} 0.81
# HELP keelson_store_last_sync_timestamp_seconds The time up to which a replicated ObjectStore has the other site's writes.
# TYPE keelson_store_last_sync_timestamp_seconds gauge
keelson_store_last_sync_timestamp_seconds{name="s3",storage_cluster="main"} 1767225600
`), "keelson_cluster_used_bytes", "keelson_cluster_problem", "keelson_condition", "keelson_device_up", "keelson_device_used_ratio",
		"keelson_store_last_sync_timestamp_seconds"); err != nil {
		t.Error(err)
	}

	t.Log("a cluster that nobody measures keeps its bad news, and loses the good")
	hung := &collector{reader, func(string) time.Time { return time.Date(2026, 1, 1, 0, 4, 0, 0, time.UTC) }}
	if err := testutil.CollectAndCompare(hung, strings.NewReader(`
# HELP keelson_cluster_measured Whether the cluster's health and figures were measured within the last 30 seconds.
# TYPE keelson_cluster_measured gauge
keelson_cluster_measured{storage_cluster="main"} 0
keelson_cluster_measured{storage_cluster="new"} 0
# HELP keelson_cluster_measured_timestamp_seconds When the cluster's health and figures were last measured.
# TYPE keelson_cluster_measured_timestamp_seconds gauge
keelson_cluster_measured_timestamp_seconds{storage_cluster="main"} 1767225840
# HELP keelson_cluster_problem 1 for each thing that the storage system warns of.
# TYPE keelson_cluster_problem gauge
keelson_cluster_problem{code="LOST",data_at_risk="true",storage_cluster="main"} 1
# HELP keelson_condition Whether a condition of an object is true.
# TYPE keelson_condition gauge
keelson_condition{kind="Bucket",name="two/b",reason="New",storage_cluster="",type="Ready"} 0
# HELP keelson_device_up Whether a device is there and its daemon serves.
# TYPE keelson_device_up gauge
keelson_device_up{id="one",node="a",path="/dev/sdb",storage_cluster="main"} 0
`), "keelson_cluster_measured", "keelson_cluster_measured_timestamp_seconds", "keelson_cluster_problem", "keelson_condition", "keelson_device_up"); err != nil {
		t.Error(err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(&collector{reader: interceptor.NewClient(reader, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errors.New("not synced")
		},
	})})
	if _, err := registry.Gather(); err == nil {
		t.Error("a scrape succeeded without the objects")
	}
}
