package controller

import (
	"cmp"
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	eventsource "sigs.k8s.io/controller-runtime/pkg/source"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// trashes is what the controllers that work on deleted volumes share. None of it needs to outlast the operator.
type trashes struct {
	// states holds a *trashState for the owner label of each Pool and Filesystem.
	states sync.Map
	// tend asks for a pass over a parent's trash, and makeRoom for one over a cluster that is short of space.
	tend, makeRoom waker
}

func (t *trashes) of(parent string) *trashState {
	state, _ := t.states.LoadOrStore(parent, &trashState{turn: make(chan struct{}, 1)})
	return state.(*trashState)
}

func (t *trashes) forget(parent string) { t.states.Delete(parent) }

// trashState belongs to the trash of one Pool or Filesystem.
type trashState struct {
	// turn is held while volumes are listed, restored or erased, so that no volume is both restored and erased.
	turn chan struct{}
	// eraseErrors holds, by the name of its DeletedVolume, why a volume could not be erased.
	eraseErrors sync.Map

	mu sync.Mutex
	// fullness and unusable are from the parent's last reconcile. The second is nil if the parent was serving.
	fullness driver.Fullness
	unusable error
	// failure is that of the last pass, and failingSince the time of the first in a row.
	failure      error
	failingSince time.Time
}

func (s *trashState) acquire(ctx context.Context) (release func(), err error) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, kit.Waiting("TrashBusy", "Waiting for the storage system to answer an earlier call about the trash")
	}
}

func (s *trashState) noteParent(state driver.DataState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.Serving && s.unusable != nil {
		// The cause of the failures has gone.
		s.failure, s.failingSince = nil, time.Time{}
	}
	if s.fullness, s.unusable = state.Fullness, nil; !state.Serving {
		s.unusable = state.Unusable
	}
}

// notServing says why a call about the trash would only run into its time limit.
func (s *trashState) notServing() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unusable
}

func (s *trashState) isShortOfSpace() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fullness > driver.HasRoom
}

func (s *trashState) noteResult(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		s.failingSince = time.Time{}
	} else {
		s.failingSince = cmp.Or(s.failingSince, time.Now())
	}
}

// lastingFailure leaves out a failure that the next attempt may mend.
func (s *trashState) lastingFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.failingSince) < 2*trashRetry {
		return nil
	}
	return s.failure
}

func (s *trashState) noteErase(volume *v1alpha1.DeletedVolume, err error) {
	if err == nil {
		s.eraseErrors.Delete(volume.Name)
	} else {
		s.eraseErrors.Store(volume.Name, err)
	}
}

// whyNotErased returns what keeps a volume from being erased, if anything does.
func (s *trashState) whyNotErased(volume *v1alpha1.DeletedVolume) error {
	if err, failed := s.eraseErrors.Load(volume.Name); failed {
		return err.(error)
	}
	return s.lastingFailure()
}

// waker lets one controller ask another for a pass.
type waker struct {
	names chan event.TypedGenericEvent[string]
}

const (
	// wakeDelay lets a burst of requests share one pass.
	wakeDelay = 200 * time.Millisecond
	// wakeBacklog holds the requests that come before the controller has started.
	wakeBacklog = 1024
)

// source must be called before any controller runs.
func (w *waker) source() eventsource.Source {
	w.names = make(chan event.TypedGenericEvent[string], wakeBacklog)
	return eventsource.Channel(w.names, handler.TypedFuncs[string, reconcile.Request]{
		GenericFunc: func(_ context.Context, e event.TypedGenericEvent[string], queue passQueue) {
			queue.AddAfter(request(e.Object)[0], wakeDelay)
		},
	})
}

// wake never blocks. A request that finds the backlog full is made again by the caller's next pass.
func (w *waker) wake(name string) {
	select {
	case w.names <- event.TypedGenericEvent[string]{Object: name}:
	default:
	}
}
