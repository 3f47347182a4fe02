//go:build apiserver

package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/heartbeat"
)

// soundCluster makes a cluster whose status was written four minutes ago, and confirmed at a time.
func soundCluster(t *testing.T, confirmed time.Time) (*apitest.Server, *v1alpha1.StorageCluster) {
	server, cluster := connect(t), newCluster("main")
	cluster.Status.Daemons[1].Up, cluster.Status.MeasuredAt = 3, &metav1.Time{Time: time.Now().Add(-4 * time.Minute)}
	server.Create(t, cluster)
	member := newMember("node1")
	member.Status.Daemons[1].Running = true
	server.Create(t, member)
	server.Create(t, newPool("fast", "main"))
	must(t, client.IgnoreAlreadyExists(server.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: named(v1alpha1.Namespace)})))
	must(t, (&heartbeat.Keeper{Reader: server.Client, Writer: server.Client}).Confirm(t.Context(), cluster, confirmed))
	// This API server has no garbage collector.
	lease := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}}
	lease.Namespace, lease.Name = v1alpha1.Namespace, heartbeat.LeaseKey("main").Name
	t.Cleanup(func() { must(t, server.Client.Delete(context.WithoutCancel(t.Context()), lease)) })
	return server, cluster
}

func TestStatusOfAClusterThatNobodyMeasures(t *testing.T) {
	server, cluster := soundCluster(t, time.Now().Add(-3*time.Minute-30*time.Second))
	if names, err := report.Unattended(t.Context(), server.Client, []v1alpha1.StorageCluster{*cluster}); err != nil || len(names) != 1 {
		t.Errorf("the doctor is told of %q: %v", names, err)
	}
	run(t, nil, "status").prints("main: Unknown", "Health Unknown (the figures are the last ones known, from 3m", "Problem: NotMeasured", "node1 unknown", "pool/fast unknown").
		omits("HEALTH_OK", "nodes ready", "3 replicas")
	run(t, nil, "status", "-o", "json").prints(`"verdict": "Unknown"`, `"stale": true`, `"ageSeconds": 2`)
	t.Log("a user who may not read the Lease goes by the status")
	run(t, nil, "status", "--as", clusterViewer(t, server)).prints("HEALTH_OK (measured 4m")
}

func TestStatusBelievesKubernetesAboutADeadNode(t *testing.T) {
	server, _ := soundCluster(t, time.Now())
	run(t, nil, "status", "-o", "json").prints(`"verdict": "Healthy"`)
	server.Create(t, &corev1.Node{ObjectMeta: named("node1"), Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}})
	run(t, nil, "status").prints("Health Degraded", "Problem: NodeDown", "node1 no osd 0/2").omits("HEALTH_OK")
	run(t, nil, "status", "-o", "json").prints(`"verdict": "NeedsAttention"`)
}

// relay passes requests on to the API server, and lets a test edit the answers.
func relay(t *testing.T, server *apitest.Server, edit func(*http.Response) error) string {
	target, err := url.Parse(server.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = edit
	proxy.Transport, err = rest.TransportFor(server.Config)
	must(t, err)
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.URL
}

func TestAgeGoesByTheServersClock(t *testing.T) {
	const ahead = time.Hour
	server, _ := soundCluster(t, time.Now().Add(ahead))
	address := relay(t, server, func(response *http.Response) error {
		response.Header.Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
		return nil
	})
	run(t, nil, "status", "--server", address, "-o", "json").prints(`"verdict": "Healthy"`)
}

func TestWatchWithdrawsHealthWhenKubernetesFails(t *testing.T) {
	server, _ := soundCluster(t, time.Now())
	var failing atomic.Bool
	address := relay(t, server, func(response *http.Response) error {
		if failing.Load() {
			response.StatusCode = http.StatusServiceUnavailable
		}
		return nil
	})
	lines := bufio.NewScanner(started(t, "status", "--server", address, "-w"))
	for _, want := range []string{"HEALTH_OK (measured", "Unknown (the figures are the last ones known"} {
		for lines.Scan() && !strings.Contains(lines.Text(), "Health") {
		}
		if !strings.Contains(lines.Text(), want) {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
		failing.Store(true)
	}
}

func TestStatusListsRetainedData(t *testing.T) {
	server, cluster := connect(t), newCluster("main")
	amount := new(resource.MustParse("5Gi"))
	cluster.Status.Retained = &v1alpha1.Retained{Count: 3, Items: []v1alpha1.RetainedItem{{Kind: "Filesystem", Name: "old"}}}
	cluster.Status.ReleasedVolumes = &v1alpha1.Retained{Count: 1, Items: []v1alpha1.RetainedItem{{Kind: "PersistentVolume", Name: "pvc-1", Claim: "shop/db", Size: amount}}}
	store := observed(&v1alpha1.ObjectStore{ObjectMeta: named("s3"), Spec: v1alpha1.ObjectStoreSpec{Cluster: "main"}})
	store.Status.Retained = &v1alpha1.Retained{Count: 1, Items: []v1alpha1.RetainedItem{{Kind: "Bucket", Namespace: "shop", Name: "photos", BucketName: "shop-photos", Size: amount}}}
	server.Create(t, cluster)
	server.Create(t, store)
	run(t, nil, "status").prints("filesystem/old - apply the Filesystem again", "bucket/shop/photos 5 GiB apply the Bucket again, with store: s3 and bucketName: shop-photos",
		"persistentvolume/pvc-1 5 GiB", "claim shop/db", "and 2 more")
	var got report.Report
	must(t, json.Unmarshal([]byte(run(t, nil, "status", "-o", "json").prints().out), &got))
	if retained := got.Clusters[0].Retained; retained.Count != 5 || len(retained.Items) != 3 {
		t.Errorf("got %+v", retained)
	}
}
