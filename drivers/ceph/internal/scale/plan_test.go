//go:build apiserver

package scale_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli"
	"keelson.dev/keelson/internal/cli/plan"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/kit"
)

// The second node is named but tainted, the third takes only some of its disks, and the last is not selected.
const plannedCluster = `
apiVersion: keelson.dev/v1alpha1
kind: StorageCluster
metadata: {name: main}
spec:
  driver: ceph
  image: ceph:20
  resources: {osd: {requests: {memory: 3Gi}}, mgr: {limits: {memory: 512Mi}}}
  storage:
    - {nodes: [node000, node001], disks: {all: true}}
    - {nodes: [node002], disks: {paths: [/dev/nvme0n1, /dev/nvme9n1]}}
    - {nodes: [node002, node003, node004], disks: {pathRegex: "nvme[01]"}}
`

const plannedPool = `
apiVersion: keelson.dev/v1alpha1
kind: Pool
metadata: {name: fast}
spec: {cluster: main, replicas: 2}
`

// outcome is what both `keelson plan` and the operator come to.
type outcome struct {
	Disks    []string
	Daemons  map[string]int
	Memory   int64
	RawBytes int64
}

func (r *run) plan() (plan.Cluster, outcome) {
	var out, complaints bytes.Buffer
	streams := cli.Streams{In: strings.NewReader(plannedCluster + "---" + plannedPool), Out: &out, Err: &complaints}
	if cli.Run(r.Context(), []string{"--kubeconfig", r.kubeconfig, "plan", "-f", "-", "-o", "json"}, streams) != 0 {
		r.Fatal(complaints.String())
	}
	var made plan.Forecast
	must(r.T, json.Unmarshal(out.Bytes(), &made))
	planned := made.Clusters[0]
	want := outcome{Daemons: map[string]int{}, Memory: planned.MemoryBytes, RawBytes: planned.RawBytes}
	for _, disk := range planned.Disks {
		if disk.Action == topology.Take || disk.Action == topology.Keep {
			want.Disks = append(want.Disks, disk.Name)
		}
	}
	for _, daemons := range planned.Daemons {
		want.Daemons[daemons.Type] += daemons.Count
	}
	return planned, want
}

func (r *run) outcome() outcome {
	var disks v1alpha1.DiskList
	var deployments appsv1.DeploymentList
	must(r.T, errors.Join(r.api.List(r.Context(), &disks), r.api.List(r.Context(), &deployments)))
	got := outcome{Daemons: map[string]int{}}
	for _, disk := range disks.Items {
		if disk.Status.Owner != nil {
			got.Disks = append(got.Disks, disk.Name)
		}
	}
	for _, d := range deployments.Items {
		got.Daemons[d.Labels[v1alpha1.LabelDaemon]]++
		got.Memory += d.Spec.Template.Spec.Containers[0].Resources.Requests.Memory().Value()
	}
	if capacity := r.clusterStatus().Capacity; capacity != nil {
		got.RawBytes = capacity.Total.Value()
	}
	return got
}

func TestPlanAndOperatorAgree(t *testing.T) {
	r := newRun(t)
	cluster, pool := &v1alpha1.StorageCluster{}, &v1alpha1.Pool{}
	must(t, errors.Join(yaml.UnmarshalStrict([]byte(plannedCluster), cluster), yaml.UnmarshalStrict([]byte(plannedPool), pool)))
	must(t, r.api.Create(t.Context(), cluster))
	r.each(6, func(i int) error { return r.nodes.add(t.Context(), i, 3, cluster) })
	patch := func(obj client.Object, name, text string) {
		obj.SetName(name)
		must(t, r.api.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(text))))
	}
	patch(&corev1.Node{}, "node001", `{"spec":{"taints":[{"key":"busy","effect":"NoSchedule"}]}}`)
	patch(&v1alpha1.Disk{}, "node000-nvme-s6eyna0r900002", `{"metadata":{"annotations":{"`+v1alpha1.AnnotationPaused+`":"true"}}}`)

	planned, want := r.plan()
	if len(want.Disks) != 7 || len(planned.Problems) != 2 {
		t.Fatalf("the plan is %+v", planned)
	}
	r.operator = r.start()
	must(t, r.api.Create(t.Context(), pool))
	r.settled(&v1alpha1.PoolList{}, 1)
	deadline := time.Now().Add(2 * time.Minute)
	r.await(func() error {
		must(t, errors.Join(r.api.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster), r.api.Get(t.Context(), client.ObjectKeyFromObject(pool), pool)))
		differences := cmp.Diff(want, r.outcome())
		for _, problem := range planned.Problems {
			if stalled := kit.Condition(cluster, v1alpha1.ConditionStalled).Message; !strings.Contains(stalled, strings.TrimSuffix(problem, ".")) {
				differences += fmt.Sprintf("the plan says %q, and the operator %q\n", problem, stalled)
			}
		}
		// The status rounds its figures.
		usable, shown := planned.Data[0].UsableBytes, pool.Status.Capacity
		if shown == nil || math.Abs(float64(shown.Total.Value()-usable)) > float64(usable)/100 {
			differences += fmt.Sprintf("the plan gives the pool %d bytes, and the operator %+v\n", usable, shown)
		}
		if differences == "" {
			return nil
		} else if time.Now().After(deadline) {
			t.Fatalf("(-plan +operator):\n%s", differences)
		}
		return errors.New(differences)
	})
	if _, again := r.plan(); !cmp.Equal(again, want) {
		t.Errorf("the plan for the running cluster differs:\n%s", cmp.Diff(want, again))
	}
}
