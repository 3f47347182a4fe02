//go:build apiserver

// Package scale_test runs the operator and the Ceph driver against a real API server, with simulated nodes and a
// simulated Ceph. It prints times and memory, and fails only if the work does or a restarted operator writes.
package scale_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/kit"
)

var (
	sizes     = flag.String("nodes", "5", "the number of nodes in each run, with commas between. Each has ten disks, and brings ten Buckets and 0.4 Pools")
	unrelated = flag.Int("unrelated", 0, "how many Secrets, and pods, of other people to add to the first run")
)

func TestMain(m *testing.M) {
	if os.Getenv(envKubeconfig) == "" {
		os.Exit(m.Run())
	}
	if err := beOperator(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run is one cluster.
type run struct {
	*testing.T
	api        client.Client
	cache      cache.Cache
	nodes      *nodes
	gateways   *gateways
	operator   *process
	start      func() *process
	kubeconfig string
}

func TestScale(t *testing.T) {
	for i, text := range strings.Split(*sizes, ",") {
		size, err := strconv.Atoi(text)
		must(t, err)
		t.Run(text+" nodes", func(t *testing.T) {
			r := newRun(t)
			r.build(size)
			r.restart(size)
			if i == 0 && *unrelated > 0 {
				r.addUnrelated()
				r.restart(size)
			}
			r.addBucketsBesideHungNode()
		})
	}
}

func newRun(t *testing.T) *run {
	server := apitest.Start(t)
	config := rest.CopyConfig(server.Config)
	config.QPS = -1
	api, err := client.New(config, client.Options{Scheme: server.Client.Scheme()})
	must(t, err)
	caches, err := cache.New(config, cache.Options{Scheme: api.Scheme(), DefaultTransform: cache.TransformStripManagedFields()})
	must(t, err)
	go func() { _ = caches.Start(t.Context()) }()
	// The pools are empty, so their copies move at once.
	simulated := &slowCeph{Cluster: sim.New(sim.Options{FullLength: true, Recovery: time.Second, Backfill: time.Second})}
	r := &run{T: t, api: api, cache: caches, gateways: newGateways(), nodes: &nodes{t: t, api: api, ceph: simulated, slots: make(chan struct{}, 16)}}
	r.nodes.follow(caches)
	ceph := httptest.NewServer(r.nodes.ceph)
	t.Cleanup(ceph.Close)
	r.kubeconfig = server.Kubeconfig(t)
	r.start = func() *process { return startOperator(t, r.kubeconfig, ceph.URL) }
	return r
}

func (r *run) each(count int, work func(i int) error) {
	r.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	must(r.T, group.Wait())
}

func (r *run) await(check func() error) {
	r.Helper()
	for start := time.Now(); ; time.Sleep(min(20*time.Millisecond+time.Since(start)/50, time.Second)) {
		err := check()
		if unknown := r.nodes.ceph.Unknown(); len(unknown) > 0 || r.Failed() {
			r.Fatalf("giving up; commands that are not simulated: %q", unknown)
		}
		if err == nil {
			return
		}
		if time.Since(start) > 15*time.Minute {
			r.Fatal(err)
		}
	}
}

// settled waits until a kind has that many objects, each Ready and with nothing left to do.
func (r *run) settled(list client.ObjectList, count int) {
	r.Helper()
	r.await(func() error {
		if err := r.cache.List(r.Context(), list, client.UnsafeDisableDeepCopy); err != nil || meta.LenList(list) != count {
			return cmp.Or(err, fmt.Errorf("%T has %d of %d", list, meta.LenList(list), count))
		}
		return meta.EachListItem(list, func(item runtime.Object) error {
			if obj := item.(kit.Object); !kit.IsTrue(obj, v1alpha1.ConditionReady) || kit.IsTrue(obj, v1alpha1.ConditionReconciling) {
				return fmt.Errorf("%s: %+v", obj.GetName(), obj.CommonStatus().Conditions)
			}
			return nil
		})
	})
}

func (r *run) timed(what string, work func()) {
	r.Helper()
	start := time.Now()
	work()
	r.Logf("%s: %.1f s; the operator has %.0f MiB of its own", what, time.Since(start).Seconds(), r.operator.memory("RssAnon"))
}

func (r *run) create(obj client.Object, namespace, name string) error {
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return r.api.Create(r.Context(), obj)
}

func (r *run) build(size int) {
	cluster := &v1alpha1.StorageCluster{Spec: v1alpha1.StorageClusterSpec{Driver: "ceph", Image: "ceph:20", Storage: []v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{All: true}}}}}
	must(r.T, r.create(cluster, "", "main"))
	r.each(size, func(i int) error { return r.nodes.add(r.Context(), i, 10, cluster) })
	r.operator = r.start()
	r.timed(fmt.Sprint(size*10, " disks serve"), func() {
		r.settled(&v1alpha1.StorageNodeList{}, size)
		r.await(func() error {
			err := r.cache.Get(r.Context(), client.ObjectKeyFromObject(cluster), cluster)
			if want := (v1alpha1.DaemonCount{Type: "osd", Up: int32(size * 10), Total: int32(size * 10)}); err == nil && !slices.Contains(cluster.Status.Daemons, want) {
				err = fmt.Errorf("the cluster has %v", cluster.Status.Daemons)
			}
			return err
		})
		r.settled(&v1alpha1.StorageClusterList{}, 1)
	})
	r.timed(fmt.Sprint(size*2/5, " Pools are Ready"), func() {
		r.each(size*2/5, func(i int) error {
			return r.create(&v1alpha1.Pool{Spec: v1alpha1.PoolSpec{Cluster: "main"}}, "", fmt.Sprint("pool", i))
		})
		r.settled(&v1alpha1.PoolList{}, size*2/5)
	})
	r.openStore()
	r.timed(fmt.Sprint(size*10, " Buckets are Ready"), func() {
		r.each(size*10, func(i int) error {
			return r.create(&v1alpha1.Bucket{Spec: v1alpha1.BucketSpec{Store: "s3"}}, "default", fmt.Sprint("bucket", i))
		})
		r.settled(&v1alpha1.BucketList{}, size*10)
	})
	// The first pool gives each node a budget, and the last Bucket changes what the cluster says that it holds.
	r.await(func() error {
		time.Sleep(3 * time.Second)
		if writes := r.writes(r.operator.account()); len(writes) > 0 {
			return fmt.Errorf("the operator goes on writing: %s", kit.Names(writes))
		}
		return nil
	})
}

func (r *run) openStore() {
	const port = 17480
	must(r.T, r.create(&v1alpha1.ObjectStore{Spec: v1alpha1.ObjectStoreSpec{Cluster: "main", Port: new(int32(port))}}, "", "s3"))
	public, service, files := &corev1.Service{}, &corev1.Service{}, &corev1.Secret{}
	r.await(func() error {
		return errors.Join(r.api.Get(r.Context(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "s3"}, public),
			r.api.Get(r.Context(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "keelson-admin-s3"}, service),
			r.api.Get(r.Context(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "main-rgw-s3"}, files))
	})
	certificate, err := tls.X509KeyPair(files.Data[launch.AdminCertificateFile], files.Data[launch.AdminCertificateFile])
	must(r.T, err)
	listener, err := net.Listen("tcp", net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port))))
	must(r.T, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r.gateways}, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	server.StartTLS()
	listener, err = net.Listen("tcp", net.JoinHostPort(public.Spec.ClusterIP, strconv.Itoa(port)))
	must(r.T, err)
	plain := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		r.Errorf("the operator has sent %s %s unencrypted", request.Method, request.URL.Path)
	})}}
	plain.Start()
	r.Cleanup(plain.Close)
	r.Cleanup(server.Close)
	r.settled(&v1alpha1.ObjectStoreList{}, 1)
}

// definitions returns the resourceVersion of each CRD.
func (r *run) definitions() (versions []string) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinitionList"}}
	must(r.T, r.api.List(r.Context(), list))
	for _, crd := range list.Items {
		versions = append(versions, crd.ResourceVersion)
	}
	return versions
}

// writes leaves out the Leases, of the election and of each cluster's status, and the election's Event, the only one of the old API.
// It also leaves out the CRDs, which are applied at each start: definitions shows whether that has changed them.
func (r *run) writes(a account) []string {
	return slices.DeleteFunc(a.Writes, func(write string) bool {
		return strings.Contains(write, "/leases") || strings.Contains(write, "/customresourcedefinitions/") ||
			write == "POST /api/v1/namespaces/"+v1alpha1.Namespace+"/events"
	})
}

func (r *run) clusterStatus() v1alpha1.StorageClusterStatus {
	var cluster v1alpha1.StorageCluster
	must(r.T, r.api.Get(r.Context(), client.ObjectKey{Name: "main"}, &cluster))
	return cluster.Status
}

// withoutHeartbeat leaves out one write to the cluster's status if status.measuredAt was due, and is all that has changed.
func (r *run) withoutHeartbeat(writes []string, before v1alpha1.StorageClusterStatus) []string {
	after := r.clusterStatus()
	wasDue := after.MeasuredAt.Sub(before.MeasuredAt.Time) >= heartbeat.StatusInterval
	after.MeasuredAt = before.MeasuredAt
	i := slices.IndexFunc(writes, func(write string) bool { return strings.HasSuffix(write, "/storageclusters/main/status") })
	if i >= 0 && wasDue && equality.Semantic.DeepEqual(before, after) {
		return slices.Delete(writes, i, i+1)
	}
	return writes
}

func (r *run) restart(size int) {
	r.operator.stop()
	statusBefore, definitionsBefore := r.clusterStatus(), r.definitions()
	cephBefore := r.nodes.ceph.Writes()
	gatewayBefore := r.gateways.writes.Load()
	r.operator = r.start()
	var writes []string
	r.timed("a restarted operator has passed over everything", func() {
		r.await(func() error {
			a := r.operator.account()
			writes = append(writes, r.writes(a)...)
			for kind, count := range map[string]int{"storagecluster": 1, "objectstore": 1, "storagenode": size, "pool": size * 2 / 5, "bucket": size * 10} {
				if a.Passes[kind] < count {
					return fmt.Errorf("the passes are %v", a.Passes)
				}
			}
			return nil
		})
	})
	if *unrelated > 0 {
		time.Sleep(25 * time.Second)
		a := r.operator.account()
		writes = append(writes, r.writes(a)...)
		r.Logf("at rest it has %.0f MiB of its own, of which %.1f are live heap", r.operator.memory("RssAnon"), float64(a.Live)/(1<<20))
	}
	if !slices.Equal(r.definitions(), definitionsBefore) {
		r.Error("it has changed a CRD")
	}
	cephAfter := r.nodes.ceph.Writes()
	if writes = r.withoutHeartbeat(append(writes, r.writes(r.operator.account())...), statusBefore); len(writes) > 0 || cephAfter != cephBefore || r.gateways.writes.Load() != gatewayBefore {
		r.Errorf("it wrote %d times to Ceph, %d times to the gateways, and to Kubernetes: %s", cephAfter-cephBefore, r.gateways.writes.Load()-gatewayBefore, kit.Names(writes))
	}
}

func (r *run) addUnrelated() {
	r.each(*unrelated, func(i int) error {
		name := fmt.Sprint("other", i)
		return errors.Join(r.create(&corev1.Secret{Data: map[string][]byte{"key": make([]byte, 2048)}}, "default", name),
			r.create(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "other"}}}}, "default", name))
	})
	r.Logf("%d unrelated Secrets and as many pods have been added", *unrelated)
}

// addBucketsBesideHungNode starts at the moment of the loss, when the operator is busiest.
func (r *run) addBucketsBesideHungNode() {
	r.nodes.hang("node004")
	var times []time.Duration
	for i := range 15 {
		start, bucket := time.Now(), &v1alpha1.Bucket{Spec: v1alpha1.BucketSpec{Store: "s3"}}
		must(r.T, r.create(bucket, "default", fmt.Sprint("late", i)))
		r.await(func() error {
			if err := r.cache.Get(r.Context(), client.ObjectKeyFromObject(bucket), bucket); err != nil || kit.IsTrue(bucket, v1alpha1.ConditionReady) {
				return err
			}
			return fmt.Errorf("%+v", bucket.Status)
		})
		times = append(times, time.Since(start).Round(10*time.Millisecond))
		time.Sleep(300 * time.Millisecond)
	}
	slices.Sort(times)
	r.Logf("a new Bucket while a node hangs: median %s, longest %s; the operator has %.0f MiB of its own", times[len(times)/2], times[len(times)-1], r.operator.memory("RssAnon"))
}
