package histories_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph"
	cephclient "keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/simlink"
	"keelson.dev/keelson/internal/controller"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/workload"
)

// operator is one life of the operator's process: the real controllers with their real watches, and the real driver.
// It stands in for controller-runtime's manager and workers, so that the history decides which reconcile runs next.
type operator struct {
	// Manager is nil. The controllers use only the methods below.
	manager.Manager
	w    *world
	ctx  context.Context
	stop context.CancelFunc

	reconcilers map[string]reconcile.Reconciler
	controllers []manager.Runnable
	systems     []driver.System

	mu  sync.Mutex
	due map[job]time.Time
}

// job is one object for one controller.
type job struct {
	controller string
	reconcile.Request
}

func (w *world) startOperator() {
	o := &operator{w: w, reconcilers: map[string]reconcile.Reconciler{}, due: map[job]time.Time{}}
	o.ctx, o.stop = context.WithCancel(context.Background())
	api := apiClient{store: w.api, beforeWrite: o.beforeAPIWrite}
	w.operator = o
	kube := owned.API{Client: api, Reader: api}
	w.must(controller.Setup(o.ctx, o, &program.Env{
		API: kube, Events: recorder{w},
		Workloads:  &workload.Runner{API: kube, HelperDir: "/var/lib/kubelet/plugins/keelson"},
		Systems:    systems.NewRegistry(api, wrappedDriver{ceph.Driver{Dial: o.connect}, o}),
		Heartbeats: &heartbeat.Keeper{Reader: api, Writer: api},
	}))
	// As under a real manager, no watch starts before every controller and index has been set up.
	for _, c := range o.controllers {
		go func() { w.must(c.Start(o.ctx)) }()
		synctest.Wait()
	}
}

// bury ends what is left of an operator, so that nothing of its memory reaches the next.
func (o *operator) bury() {
	o.stop()
	for _, system := range o.systems {
		system.Close()
	}
	for _, t := range o.w.api.tables {
		t.watchers = nil
	}
	synctest.Wait()
	o.w.operator = nil
}

var errDead = errors.New("the operator has died")

// beforeWrite is the moment between two writes, to Kubernetes or to Ceph, at which an armed event happens.
func (o *operator) beforeWrite() error {
	if o.ctx.Err() == nil {
		o.w.countWrite()
	}
	if o.ctx.Err() != nil {
		return errDead
	}
	return nil
}

func (o *operator) beforeAPIWrite() error {
	o.w.mu.Lock()
	defer o.w.mu.Unlock()
	if err := o.beforeWrite(); err != nil || !o.w.writeRefused {
		return err
	}
	o.w.writeRefused, o.w.changedInReconcile = false, true
	return apierrors.NewServiceUnavailable("etcdserver: leader changed")
}

// reconcileDue runs once each reconcile that is due, in a random order.
func (o *operator) reconcileDue() {
	o.mu.Lock()
	jobs := slices.SortedFunc(maps.Keys(o.due), func(a, b job) int {
		return cmp.Or(cmp.Compare(a.controller, b.controller), cmp.Compare(a.Name, b.Name))
	})
	o.mu.Unlock()
	o.w.rand.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	for _, j := range jobs {
		if o.ctx.Err() != nil || o.w.over() || !o.take(j) {
			continue
		}
		o.w.changedInReconcile = false
		result, err := o.reconcilers[j.controller].Reconcile(o.ctx, j.Request)
		o.w.tally.Reconciles++
		// The driver's jobs in the background take a moment too.
		time.Sleep(time.Millisecond)
		synctest.Wait()
		switch {
		case o.ctx.Err() != nil:
		case err != nil:
			o.w.note("the reconcile of %s %s fails: %v", j.controller, j.Name, err)
			o.enqueue(j, time.Second)
		case result.RequeueAfter > 0:
			o.enqueue(j, result.RequeueAfter)
			o.w.checkStatus(j)
		}
	}
}

func (o *operator) enqueue(j job, after time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if at, queued := o.due[j]; !queued || time.Until(at) > after {
		o.due[j] = time.Now().Add(after)
	}
}

func (o *operator) take(j job) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.due[j].After(time.Now()) {
		return false
	}
	delete(o.due, j)
	return true
}

func (o *operator) GetScheme() *runtime.Scheme           { return scheme }
func (o *operator) GetRESTMapper() meta.RESTMapper       { return nil }
func (o *operator) GetLogger() logr.Logger               { return logr.Discard() }
func (o *operator) GetClient() client.Client             { return apiClient{store: o.w.api} }
func (o *operator) GetCache() cache.Cache                { return informers{operator: o} }
func (o *operator) GetFieldIndexer() client.FieldIndexer { return informers{operator: o} }
func (o *operator) GetControllerOptions() config.Controller {
	return config.Controller{SkipNameValidation: new(true)}
}

// Add keeps a controller's reconciler, and takes the controller's workers away, so that only its watches will run.
func (o *operator) Add(runnable manager.Runnable) error {
	c := reflect.ValueOf(runnable).Elem()
	name := c.FieldByName("Name").String()
	o.reconcilers[name] = c.FieldByName("Do").Interface().(reconcile.Reconciler)
	c.FieldByName("MaxConcurrentReconciles").SetInt(0)
	c.FieldByName("NewQueue").Set(reflect.ValueOf(func(string, workqueue.TypedRateLimiter[reconcile.Request]) workQueue {
		return queue{operator: o, controller: name}
	}))
	o.controllers = append(o.controllers, runnable)
	return nil
}

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type queue struct {
	workQueue
	operator   *operator
	controller string
}

func (q queue) Add(r reconcile.Request) { q.AddAfter(r, 0) }
func (q queue) AddAfter(r reconcile.Request, d time.Duration) {
	q.operator.enqueue(job{q.controller, r}, d)
}
func (q queue) ShutDown() {}

type informers struct {
	cache.Cache
	operator *operator
}

func (informers) WaitForCacheSync(context.Context) bool { return true }

func (i informers) IndexField(_ context.Context, obj client.Object, name string, index client.IndexerFunc) error {
	i.operator.w.api.tableOf(obj).indexes[name] = index
	return nil
}

func (i informers) GetInformer(_ context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return informer{w: i.operator.w, kind: obj}, nil
}

type informer struct {
	cache.Informer
	w    *world
	kind client.Object
}

func (i informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	// A controller starts its watches side by side.
	i.w.mu.Lock()
	defer i.w.mu.Unlock()
	t := i.w.api.tableOf(i.kind)
	t.watchers = append(t.watchers, handler)
	for _, obj := range t.objects {
		handler.OnAdd(obj, true)
	}
	return synced{}, nil
}

type synced struct {
	toolscache.ResourceEventHandlerRegistration
}

func (synced) HasSynced() bool { return true }

// recorder enters the operator's Events in the history.
type recorder struct{ w *world }

func (r recorder) Eventf(regarding, _ runtime.Object, _, reason, _, note string, args ...any) {
	obj := regarding.(client.Object)
	r.w.note("  %s %s: %s: %s", resourceOf(obj).Resource, obj.GetName(), reason, fmt.Sprintf(note, args...))
}

func (o *operator) connect() cephclient.Connection { return simlink.New(wire{o.w.ceph, o}) }

// wire carries an operator's commands to Ceph, and has each write checked.
type wire struct {
	*sim.Cluster
	operator *operator
}

func (c wire) Command(request, input []byte) (out []byte, text string, err error) {
	w := c.operator.w
	// Commands that are sent side by side arrive in an order that follows from the seed, and not from Go's scheduler.
	hash := fnv.New64a()
	_, _ = hash.Write(request)
	time.Sleep(time.Duration((hash.Sum64()^w.seed)*0x9e3779b97f4a7c15>>48) + 1)
	if prefix, writes := sim.Classify(request); !writes {
		if forged, ok := w.forged[prefix]; ok {
			return []byte(forged), "", nil
		}
		return c.Cluster.Command(request, input)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := c.operator.beforeWrite(); err != nil {
		return nil, "", err
	}
	shown := strings.Replace(string(request), `,"format":"json"`, "", 1)
	w.checkCommand(shown, func() {
		out, text, err = c.Cluster.Command(request, input)
		w.note("  ceph %s %s", shown, text)
	})
	if w.answerLost {
		w.answerLost = false
		return nil, "", sim.Errno(syscall.ETIMEDOUT)
	}
	return out, text, err
}

// cephSystem is all that the core can ask of the Ceph driver.
type cephSystem interface {
	driver.System
	driver.Registrar
	driver.Retirer
	driver.Drainer
	driver.MountGuard
	driver.Block
	driver.FenceKeeper
	driver.File
	driver.Object
	driver.AdminChannel
	driver.Keys
	driver.Inventory
	driver.Revoker
	driver.Exporter
}

// wrappedDriver lets a test stand between the core and the driver.
type wrappedDriver struct {
	ceph.Driver
	operator *operator
}

func (d wrappedDriver) Open() driver.System {
	system := d.Driver.Open().(cephSystem)
	if w := d.operator.w; w.wrap != nil {
		system = w.wrap(w, system)
	}
	d.operator.systems = append(d.operator.systems, system)
	return system
}
