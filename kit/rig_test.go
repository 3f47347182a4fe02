//go:build apiserver

package kit_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/kit"
)

type step = kit.Step[*v1alpha1.Pool]

const (
	ready       = v1alpha1.ConditionReady
	reconciling = v1alpha1.ConditionReconciling
	stalled     = v1alpha1.ConditionStalled
	resync      = time.Hour
)

var errConflict = apierrors.NewConflict(schema.GroupResource{Resource: "secrets"}, "key", errors.New("changed"))

// rig is a loop over one Pool, with the steps a, advice and b, and the clean-up step clean. Each
// returns what results holds under its name, and so does InUse.
type rig struct {
	*testing.T
	server  *apitest.Server
	loop    *kit.Loop[*v1alpha1.Pool, *v1alpha1.Pool]
	pool    *v1alpha1.Pool
	results map[string]error
	writes  *apitest.Writes
	events  *events.FakeRecorder
	ran     []string
}

// passed is what one pass did.
type passed struct {
	ran, writes, events string
	next                time.Duration
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, server: apitest.Shared(t), results: map[string]error{}, events: events.NewFakeRecorder(16)}
	cfg, writes := apitest.RecordWrites(r.server.Config)
	api, err := client.New(cfg, client.Options{Scheme: r.server.Client.Scheme(), Mapper: r.server.Client.RESTMapper()})
	must(t, err)
	r.writes = writes
	r.pool = &v1alpha1.Pool{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}, Spec: v1alpha1.PoolSpec{Cluster: "main"}}
	r.server.Create(t, r.pool)
	r.loop = &kit.Loop[*v1alpha1.Pool, *v1alpha1.Pool]{
		Client: api, Events: r.events, Finalizer: v1alpha1.Finalizer, Resync: resync,
		New:     func() *v1alpha1.Pool { return &v1alpha1.Pool{} },
		Begin:   func(p *v1alpha1.Pool) *v1alpha1.Pool { return p },
		Summary: func(*v1alpha1.Pool) string { return "all well" },
		Steps:   []step{r.step("a", false), r.step("advice", true), r.step("b", false)},
		Cleanup: []step{r.step("clean", false)},
		InUse:   func(*v1alpha1.Pool, context.Context) error { return r.results["inUse"] },
	}
	return r
}

func (r *rig) step(name string, advisory bool) step {
	return step{Name: name, Advisory: advisory, Run: func(p *v1alpha1.Pool, _ context.Context) error {
		r.ran = append(r.ran, name)
		p.Status.Protection = "set by " + name
		return r.results[name]
	}}
}

func (r *rig) request() reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(r.pool)}
}

func (r *rig) pass() passed {
	r.Helper()
	r.ran = nil
	result, err := r.loop.Reconcile(r.Context(), r.request())
	must(r, err)
	var writes, heard []string
	for _, w := range r.writes.Take() {
		if strings.HasSuffix(w, "/status") {
			writes = append(writes, "status")
		} else {
			writes = append(writes, "object")
		}
	}
	for len(r.events.Events) > 0 {
		heard = append(heard, <-r.events.Events)
	}
	slices.Sort(heard)
	now := &v1alpha1.Pool{}
	if err := r.server.Client.Get(r.Context(), r.request().NamespacedName, now); !apierrors.IsNotFound(err) {
		must(r, err)
		r.pool = now
	}
	return passed{strings.Join(r.ran, " "), strings.Join(writes, " "), strings.Join(heard, "; "), result.RequeueAfter}
}

func (r *rig) patch(json string) {
	r.Helper()
	must(r, r.server.Client.Patch(r.Context(), r.pool, client.RawPatch(types.MergePatchType, []byte(json))))
}

// want compares a condition, written as "Status Reason: message", by its beginning.
func (r *rig) want(conditionType, prefix string) {
	r.Helper()
	c := kit.Condition(r.pool, conditionType)
	if got := string(c.Status) + " " + c.Reason + ": " + c.Message; !strings.HasPrefix(got, prefix) {
		r.Errorf("%s is %q, want %q", conditionType, got, prefix)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
