package histories_test

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/simlink"
)

// readOnly refuses every write, and counts an attempt as a broken invariant.
type readOnly struct {
	*sim.Cluster
	w *world
}

func (r readOnly) Command(request, input []byte) ([]byte, string, error) {
	if _, writes := sim.Classify(request); !writes {
		return r.Cluster.Command(request, input)
	}
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	r.w.violate(looking, "a method that only looks has sent %s", request)
	return nil, "access denied", sim.Errno(syscall.EACCES)
}

// watched is the operator's driver with an onlooker: a second driver, on a connection that refuses writes. Whenever
// the operator is about to plan, the onlooker is asked everything, so it sees each change before it has been applied.
type watched struct {
	cephSystem
	w        *world
	onlooker cephSystem
}

func withOnlooker(w *world, s cephSystem) cephSystem {
	connect := func() client.Connection { return simlink.New(readOnly{w.ceph, w}) }
	return watched{s, w, ceph.Driver{Dial: connect}.Open().(cephSystem)}
}

func (s watched) Close() {
	s.onlooker.Close()
	s.cephSystem.Close()
}

func (s watched) Plan(ctx context.Context, c *driver.Cluster, survey driver.Survey) (driver.Plan, error) {
	s.w.tally.Looks++
	lookAtCluster(ctx, s.onlooker, c, survey)
	s.lookAtData(ctx, c)
	// The onlooker's jobs in the background end before the operator goes on.
	time.Sleep(time.Millisecond)
	return s.cephSystem.Plan(ctx, c, survey)
}

// The answers do not matter here, and many are errors in a cluster that is in trouble.
func lookAtCluster(ctx context.Context, s cephSystem, c *driver.Cluster, survey driver.Survey) {
	_, _ = s.Plan(ctx, c, survey)
	_, _ = s.Observe(ctx, c, survey.Nodes)
	_, _ = s.NeedsGuard(ctx, c)
	_, _ = s.Fences(ctx, c)
	_, _ = s.Inventory(ctx, c)
	_, _ = s.Metrics(ctx, c)
	for _, node := range survey.Nodes {
		_, _ = s.Daemons(ctx, c, node)
		_ = s.AwaitUnmounts(ctx, c, node)
		_ = s.MayDrain(ctx, c, slices.DeleteFunc(slices.Clone(survey.Workloads), func(w driver.Workload) bool { return w.Node != node.Name }))
	}
	// The last ones have never existed, and so have gone.
	for _, w := range slices.Concat(survey.Workloads, []driver.Workload{{Type: "mon", ID: "z"}, {Type: "mgr", ID: "z"}, {Type: "osd", ID: "99"}}) {
		_, _ = s.Gone(ctx, c, w)
		_ = s.MayRestart(ctx, c, w, nil)
	}
}

var lookedAtStore = &v1alpha1.ObjectStore{ObjectMeta: metav1.ObjectMeta{Name: "s3"}, Spec: v1alpha1.ObjectStoreSpec{Cluster: clusterName}}

func (s watched) lookAtData(ctx context.Context, c *driver.Cluster) {
	for _, pool := range all[*v1alpha1.Pool](s.w.api) {
		_, _ = s.onlooker.ObservePool(ctx, c, pool)
		lookAtVolumes(ctx, s.onlooker.BlockVolumes(c, pool))
	}
	for _, fs := range all[*v1alpha1.Filesystem](s.w.api) {
		exported := fs.DeepCopy()
		exported.Spec.NFS = &v1alpha1.NFSExport{}
		_, _ = s.onlooker.ObserveFilesystem(ctx, c, fs)
		_, _ = s.onlooker.FilesystemDaemons(ctx, c, fs)
		_, _ = s.onlooker.FilesystemDaemons(ctx, c, exported)
		lookAtVolumes(ctx, s.onlooker.FileVolumes(c, fs))
	}
	_, _ = s.onlooker.ObserveStore(ctx, c, lookedAtStore)
	_, _ = s.onlooker.Gateway(ctx, c, lookedAtStore, nil)
	_, _ = s.onlooker.AdminCertificate(c, lookedAtStore)
	// No ObjectStore is applied, since its controller would call its gateways. So the store is made from here.
	if s.w.seed%4 == 0 && s.w.served {
		_ = s.EnsureStore(ctx, c, lookedAtStore)
	}
}

func lookAtVolumes(ctx context.Context, volumes driver.Volumes) {
	_, _ = volumes.List(ctx)
	_, _ = volumes.Get(ctx, "pvc-00000000-0000-4000-8000-000000000000")
	_, _ = volumes.Claimed(ctx, func(string) bool { return false })
	if trash, ok := volumes.(driver.Trash); ok {
		_, _ = trash.Trash(ctx)
	}
}

// TestLookingChangesNothing covers commands. Only a real Ceph has objects in its pools, so the packages pool, rbd,
// cephfs and rgw each test on one that their listings work for a user who may only read.
func TestLookingChangesNothing(t *testing.T) {
	t.Parallel()
	var total tally
	for seed := *firstSeed; seed < *firstSeed+max(*histories/4, 1); seed++ {
		result := run(t, seed, withOnlooker, (*world).play)
		if total.add(result.tally); result.broken == looking || result.broken == simulation {
			t.Fatalf("%s\n-seed %d breaks %q: %s", result, seed, result.broken, result.why)
		}
	}
	t.Logf("the driver has looked at %d states of a cluster", total.Looks)
}

// registersInDaemons has the bug that Daemons writes.
type registersInDaemons struct{ cephSystem }

func (s registersInDaemons) Daemons(ctx context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	return nil, s.Register(ctx, c, node)
}

func TestAWriteWhileLookingIsCaught(t *testing.T) {
	result := run(t, 1, func(w *world, s cephSystem) cephSystem {
		with := withOnlooker(w, s).(watched)
		with.onlooker = registersInDaemons{with.onlooker}
		return with
	}, (*world).play)
	if result.broken != looking || !strings.Contains(result.why, `"prefix"`) {
		t.Errorf("the history has ended with %q: %s", result.broken, result.why)
	}
}
