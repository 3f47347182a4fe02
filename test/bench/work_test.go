//go:build lab

package bench_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
	"keelson.dev/keelson/test/scenario"
)

// until polls far more often than a scenario does, so that the wait adds little to a time.
func until(w *scenario.World, done func() bool) {
	w.Helper()
	w.Must(wait.PollUntilContextTimeout(w.Ctx(), 100*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) { return done(), nil }))
}

// many makes objects, and waits until that many of the list's kind are done. It watches, since polling would load the machine.
func many(w *scenario.World, n int, list client.ObjectList, build func(name string) client.Object, done func(client.Object) bool) {
	api, err := client.NewWithWatch(w.Config, client.Options{Scheme: w.Client.Scheme()})
	w.Must(err)
	w.Must(api.List(w.Ctx(), list, client.Limit(1)))
	ctx, cancel := context.WithTimeout(w.Ctx(), 5*time.Minute)
	defer cancel()
	changes, err := api.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
	w.Must(err)
	var making errgroup.Group
	making.SetLimit(16)
	for i := range n {
		making.Go(func() error { return api.Create(ctx, build(fmt.Sprint("many", i))) })
	}
	w.Must(making.Wait())
	finished := map[string]bool{}
	for change := range changes.ResultChan() {
		if obj, ok := change.Object.(client.Object); ok && done(obj) {
			if finished[obj.GetName()] = true; len(finished) == n {
				return
			}
		}
	}
	w.Fatalf("only %d of %d are done", len(finished), n)
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func isReady(obj client.Object) bool {
	return strings.HasPrefix(obj.GetName(), "many") && kit.IsTrue(obj.(kit.Object), v1alpha1.ConditionReady)
}

func measureWork(w *scenario.World, figures *table) {
	const cluster = "StorageCluster/main"
	ready := func(object string) {
		until(w, func() bool { return w.Check(object, v1alpha1.ConditionReady, true) == nil })
	}
	figures.time(firstPool, func() {
		w.ApplyFile("quickstart.yaml")
		ready("Pool/fast")
	})
	w.Settled(cluster)
	figures.time(twentyKeys, func() {
		many(w, 20, &v1alpha1.ClientKeyList{}, func(name string) client.Object {
			return &v1alpha1.ClientKey{ObjectMeta: named("", name), Spec: v1alpha1.ClientKeySpec{
				Cluster: "main", Pools: []v1alpha1.Name{"fast"}, Secret: v1alpha1.SecretName{Namespace: w.Namespace, Name: "key-" + name},
			}}
		}, isReady)
	})
	figures.time(hundredClaims, func() {
		many(w, 100, &corev1.PersistentVolumeList{}, func(name string) client.Object { return w.NewClaim(name, "fast", "1Gi") }, func(client.Object) bool { return true })
	})
	for i := range 100 {
		w.Bound(fmt.Sprint("many", i))
	}
	runs := func(name string) {
		pod := &corev1.Pod{}
		until(w, func() bool {
			return w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, pod) == nil && pod.Status.Phase == corev1.PodRunning
		})
	}
	without := seconds(func() {
		w.Launch("none", "node1", "none", func(p *corev1.PodSpec) { p.Volumes, p.Containers[0].VolumeMounts = nil, nil })
		runs("none")
	})
	// A kubelet mounts no attached volume before it has listed it in its Node's status, which it writes every ten seconds.
	with := time.Now()
	w.Claim("new", "fast", "1Gi")
	w.Launch("new", "node1", "new")
	until(w, func() bool {
		node := &corev1.Node{}
		return w.Client.Get(w.Ctx(), client.ObjectKey{Name: "node1"}, node) == nil && len(node.Status.VolumesInUse) > 0
	})
	listed := seconds(func() { runs("new") })
	figures.add(figures.keelson, "A pod with a new claim, s more than one without", time.Since(with).Seconds()-without)
	figures.add(figures.keelson, "The same, from when the kubelet has listed the volume", listed-without)
	measureBlock(w, figures)
	measureSnapshots(w, figures)
	measureErasing(w, figures)
	w.Delete("pods", "--all")
	measureMemory(w, figures, "with a pool, its keys and its claims")
	figures.time("Restart three OSDs safely, s", func() {
		w.Patch(cluster, "annotations: {osd: {round: two}}")
		until(w, func() bool { return w.Check(cluster, v1alpha1.ConditionReconciling, false) == nil })
	})
	w.Healthy()
	figures.time(tenPools, func() {
		many(w, 10, &v1alpha1.PoolList{}, func(name string) client.Object {
			return &v1alpha1.Pool{ObjectMeta: named("", name), Spec: v1alpha1.PoolSpec{Cluster: "main"}}
		}, isReady)
	})
	figures.time("ObjectStore to first PUT, s", func() {
		w.ApplyFile("objectstore.yaml")
		ready("Bucket/photos")
		w.Must(w.OpenBucket("photos").Put("key", "value"))
	})
	photos := w.OpenBucket("photos")
	figures.time("A hundred small GETs in turn, s", func() {
		for range 100 {
			w.Must(photos.Has("key", "value"))
		}
	})
	figures.time("A hundred Buckets, s", func() {
		many(w, 100, &v1alpha1.BucketList{}, func(name string) client.Object {
			return &v1alpha1.Bucket{ObjectMeta: named(w.Namespace, name), Spec: v1alpha1.BucketSpec{Store: "s3"}}
		}, isReady)
	})
}
