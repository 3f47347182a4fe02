package controller

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// Each object of a kind puts off the routine passes over all of them, and each that waits the retries.
	perSettled = time.Second
	// A pass over a Bucket takes four requests to its store.
	perBucket  = 5 * time.Second
	perWaiting = 10 * time.Millisecond
	// routineFrom is the loop's resync interval, and longestRoutine the most that it is stretched to.
	routineFrom    = 30 * time.Second
	longestRoutine = 10 * time.Minute
	beat           = 10 * time.Second
)

// onBeat brings a routine pass forward to the beat before it. Passes that run together share their reads of the
// storage system and their connections, and the process sleeps in between.
func onBeat(after time.Duration) time.Duration {
	if after < beat {
		return after
	}
	now := time.Now()
	return now.Add(after).Truncate(beat).Sub(now)
}

// paced keeps the load of a kind's timed passes the same however many objects it has. A change still sets off a pass at once.
type paced struct {
	reconcile.Reconciler
	perObject time.Duration

	mu sync.Mutex
	// waits says of each object whether its last pass asked for a retry, and waiting counts those.
	waits   map[reconcile.Request]bool
	waiting int
}

func pace(loop reconcile.Reconciler, perObject time.Duration) *paced {
	return &paced{Reconciler: loop, perObject: perObject, waits: map[reconcile.Request]bool{}}
}

func (p *paced) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	result, err := p.Reconciler.Reconcile(ctx, req)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits[req] {
		p.waiting--
	}
	switch after := result.RequeueAfter; {
	case after == 0:
		delete(p.waits, req)
	case after < routineFrom:
		p.waits[req], p.waiting = true, p.waiting+1
		result.RequeueAfter = max(after, time.Duration(p.waiting)*perWaiting)
	default:
		p.waits[req] = false
		span := min(time.Duration(len(p.waits))*p.perObject, longestRoutine)
		if span > after {
			// Objects that came together must not stay together.
			result.RequeueAfter = max(after, span-rand.N(span/2))
		}
		// Once the span has stopped growing, the passes of one beat would grow in number, and hold up a change.
		if span < longestRoutine {
			result.RequeueAfter = onBeat(result.RequeueAfter)
		}
	}
	return result, err
}

// restPerObject is how long a cluster is left alone after a pass, for each disk and daemon that the pass has
// looked at. Every change of one asks for another pass, and those of a large cluster would never pause.
const restPerObject = 100 * time.Microsecond

// rested takes from sizes the number of those that a pass has left there, under its cluster's name.
func rested(loop reconcile.Reconciler, sizes *sync.Map) reconcile.Func {
	var until sync.Map
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if at, ok := until.Load(req.Name); ok && time.Now().Before(at.(time.Time)) {
			return reconcile.Result{RequeueAfter: max(time.Until(at.(time.Time)), time.Millisecond)}, nil
		}
		result, err := loop.Reconcile(ctx, req)
		if size, ok := sizes.LoadAndDelete(req.Name); ok {
			objects := size.(int)
			until.Store(req.Name, time.Now().Add(time.Duration(objects)*restPerObject))
		} else {
			until.Delete(req.Name)
		}
		result.RequeueAfter = onBeat(result.RequeueAfter)
		return result, err
	}
}

// notOwnDoing spares the kinds that come in thousands a pass for each write of the pass before.
var notOwnDoing = builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	was, now := e.ObjectOld, e.ObjectNew
	return was.GetGeneration() != now.GetGeneration() || !maps.Equal(was.GetAnnotations(), now.GetAnnotations()) || len(now.GetFinalizers()) < len(was.GetFinalizers())
}})

var notCreations = builder.WithPredicates(predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }})
