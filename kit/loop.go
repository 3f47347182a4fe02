// Package kit is the machinery that Keelson's controllers share: CRD registration, the one reconcile
// loop, and the conditions and Events through which an object says what it is waiting for.
package kit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
)

// Object is a kind whose status embeds v1alpha1.Status.
type Object interface {
	client.Object
	CommonStatus() *v1alpha1.Status
}

// Lenient is an Object whose stored spec may hold values that the API server has since come to refuse.
type Lenient interface {
	// IgnoreInvalid takes those values out of this copy, and returns an error for each. The loop calls it
	// before the steps, and reports the errors as Stalled.
	IgnoreInvalid() []error
}

// Step is one named part of a pass. P is the value that the steps of one pass share.
//
// A step changes the object's status in memory, never its spec, and must be safe to repeat. It
// returns nil, an error from Waiting or Stalled, any other error, or several joined by errors.Join.
type Step[P any] struct {
	Name string
	Run  func(pass P, ctx context.Context) error
	// Advisory steps report their errors like any other, but the pass goes on and Ready is not affected.
	Advisory bool
}

// Loop reconciles one kind.
type Loop[T Object, P any] struct {
	Client client.Client
	Events events.EventRecorder
	// Watchdog, if set, learns of passes that outlive their deadline.
	Watchdog *Watchdog

	// New returns an empty object.
	New func() T
	// Begin returns the value that the steps of one pass share.
	Begin func(T) P
	// Steps run in order until one that is not advisory fails. The object is Ready if none does.
	Steps []Step[P]
	// Summary, if set, gives the message of a true Ready condition.
	Summary func(P) string

	// Look, if set, runs in place of Steps while the object is paused. It may change the status, and nothing else.
	Look func(pass P, ctx context.Context)
	// Conclude, if set, completes the status after every reconcile, however far its steps came.
	Conclude func(P)
	// Stored, if set, runs once the API server holds the status that a reconcile has arrived at.
	Stored func(pass P, ctx context.Context) error

	// Finalizer, if set, is added before the first step runs and removed when Cleanup has passed.
	Finalizer string
	// InUse, if set, is asked before Cleanup. While it returns an error, which names what blocks the
	// deletion, the object is looked after by Steps as usual.
	InUse func(pass P, ctx context.Context) error
	// Cleanup runs in place of Steps once the object is being deleted.
	Cleanup []Step[P]

	// Deadline bounds one pass. The default is a minute.
	Deadline time.Duration
	// Resync is the time between passes when nothing is awaited. The default is half a minute.
	Resync time.Duration

	replaced replaced
}

const (
	defaultDeadline = time.Minute
	defaultResync   = 30 * time.Second
	writeTimeout    = 15 * time.Second
	shortestRetry   = 200 * time.Millisecond
	cacheDelay      = 20 * time.Millisecond
)

// Reconcile makes one pass over one object and patches its status at most once.
func (l *Loop[T, P]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	deadline, resync := orDefault(l.Deadline, defaultDeadline), orDefault(l.Resync, defaultResync)
	defer l.Watchdog.watch(req.String(), deadline+3*writeTimeout)()
	steps, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()

	obj := l.New()
	err := l.Client.Get(steps, req.NamespacedName, obj)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return reconcile.Result{}, err
	case l.replaced.has(req.NamespacedName, obj.GetResourceVersion()):
		return reconcile.Result{RequeueAfter: cacheDelay}, nil
	case err != nil:
		return reconcile.Result{}, nil
	}
	paused := obj.GetAnnotations()[v1alpha1.AnnotationPaused] == "true"
	deleting := obj.GetDeletionTimestamp() != nil
	if deleting && !controllerutil.ContainsFinalizer(obj, l.Finalizer) {
		return reconcile.Result{}, nil
	}
	if !paused && !deleting && l.Finalizer != "" {
		if err := l.setFinalizer(steps, obj, controllerutil.AddFinalizer); err != nil {
			return retryConflict(err)
		}
	}

	var result outcome
	if lenient, ok := any(obj).(Lenient); ok {
		for _, err := range lenient.IgnoreInvalid() {
			result.add("check the spec", Stalled("InvalidSpec", "%v. It is ignored until it is corrected", err), true)
		}
	}
	// The copy is made afterwards, so that no patch carries the change to the spec.
	before, pass := obj.DeepCopyObject().(T), l.Begin(obj)
	switch {
	case paused && l.Look != nil:
		l.Look(pass, steps)
	case !paused && l.run(steps, pass, deleting, &result):
		return retryConflict(l.setFinalizer(ctx, before, controllerutil.RemoveFinalizer))
	}
	if ctx.Err() != nil {
		// Shutting down says nothing about the object.
		return reconcile.Result{}, nil
	}
	if paused {
		markPaused(obj)
	} else {
		result.mark(obj)
	}
	if err := l.store(ctx, pass, before, obj); err != nil {
		return retryConflict(err)
	}
	if paused && l.Look == nil {
		return reconcile.Result{}, nil
	} else if paused {
		return reconcile.Result{RequeueAfter: resync}, nil
	}
	for _, err := range result.failures {
		log.FromContext(ctx).Error(err, "A step failed")
	}
	return reconcile.Result{RequeueAfter: nextPass(obj, result, resync)}, nil
}

// run runs the steps that apply, and reports whether the object may now go.
func (l *Loop[T, P]) run(ctx context.Context, pass P, deleting bool, result *outcome) (finished bool) {
	if deleting {
		var inUse error
		if l.InUse != nil {
			inUse = l.InUse(pass, ctx)
		}
		if inUse == nil {
			runSteps(ctx, pass, l.Cleanup, result)
			return result.unready == nil
		}
		result.add("check dependents", inUse, true)
	}
	runSteps(ctx, pass, l.Steps, result)
	if result.unready == nil && l.Summary != nil {
		result.summary = l.Summary(pass)
	}
	return false
}

// store writes the status, between Conclude and Stored.
func (l *Loop[T, P]) store(ctx context.Context, pass P, before, obj T) error {
	if l.Conclude != nil {
		l.Conclude(pass)
	}
	if err := l.patchStatus(ctx, before, obj); err != nil || l.Stored == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := l.Stored(pass, ctx); err != nil {
		// Returning it would make the object wait out a growing back-off.
		log.FromContext(ctx).Error(err, "The work that follows a status write failed")
	}
	return nil
}

func runSteps[P any](ctx context.Context, pass P, steps []Step[P], result *outcome) {
	for i, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = step.Run(pass, ctx)
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			essential := slices.ContainsFunc(steps[i:], func(s Step[P]) bool { return !s.Advisory })
			result.add(step.Name, fmt.Errorf("the pass ran out of time: %w", err), !essential)
			return
		}
		result.add(step.Name, err, step.Advisory)
		if err != nil && !step.Advisory {
			return
		}
	}
}

func (l *Loop[T, P]) setFinalizer(ctx context.Context, obj T, change func(client.Object, string) bool) error {
	base := obj.DeepCopyObject().(T)
	if !change(obj, l.Finalizer) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := l.Client.Patch(ctx, obj, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	l.replaced.note(base, obj)
	return nil
}

// patchStatus has a time limit of its own, so that a pass that ran out of time can still say so. The
// lock keeps it from describing a spec that has changed meanwhile.
func (l *Loop[T, P]) patchStatus(ctx context.Context, before, obj T) error {
	if equality.Semantic.DeepEqual(before, obj) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	if err := l.Client.Status().Patch(ctx, obj, patch); err != nil {
		return err
	}
	l.replaced.note(before, obj)
	announce(l.Events, before, obj)
	return nil
}

// nextPass polls quickly at first and more slowly the longer the object has waited.
func nextPass(obj Object, result outcome, resync time.Duration) time.Duration {
	if len(result.waiting) == 0 {
		return resync
	}
	since := Condition(obj, v1alpha1.ConditionReconciling)
	if len(result.stalled) > 0 {
		// Reconciling is false then, however long the wait lasts.
		since = Condition(obj, v1alpha1.ConditionStalled)
	}
	waited := time.Since(since.LastTransitionTime.Time)
	if len(result.failures) > 0 {
		return min(max(waited/4, shortestRetry), resync)
	}
	return min(max(waited/50, shortestRetry), resync)
}

func retryConflict(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: shortestRetry}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func orDefault(d, fallback time.Duration) time.Duration {
	if d == 0 {
		return fallback
	}
	return d
}
