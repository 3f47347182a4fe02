//go:build apiserver

package kit_test

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

func TestAPausedObjectCanStillBeLookedAt(t *testing.T) {
	r := newRig(t)
	r.loop.Look = func(p *v1alpha1.Pool, _ context.Context) { p.Status.Protection = "looked at" }
	r.patch(`{"metadata":{"annotations":{"keelson.dev/paused":"true"}}}`)
	r.pass()
	equal(t, "status", r.pool.Status.Protection, "looked at")
	equal(t, "the next reconcile", r.pass(), passed{next: resync})
}

func TestStoredRunsOnlyOnceTheStatusIsStored(t *testing.T) {
	r := newRig(t)
	stored := 0
	r.loop.Conclude = func(p *v1alpha1.Pool) { p.Status.Protection = "concluded" }
	r.loop.Stored = func(*v1alpha1.Pool, context.Context) error { stored++; return nil }
	r.results["a"] = kit.Waiting("Early", "The first step stops it")
	r.pass()
	equal(t, "status", r.pool.Status.Protection, "concluded")
	equal(t, "an idle reconcile's writes", r.pass().writes, "")
	equal(t, "calls", stored, 2)

	r.loop.Conclude = func(p *v1alpha1.Pool) {
		p.Status.Protection = "lost in a conflict"
		r.patch(`{"spec":{"replicas":2}}`)
	}
	r.pass()
	equal(t, "calls after a refused write", stored, 2)
}

// storedWithHalfAByte gives every Pool a quota that the API server would refuse.
type storedWithHalfAByte struct{ client.Client }

func (c storedWithHalfAByte) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, obj, options...)
	obj.(*v1alpha1.Pool).Spec.Quota = new(resource.MustParse("500m"))
	return err
}

func TestStepsDoNotSeeAnInvalidValue(t *testing.T) {
	r := newRig(t)
	r.pass()
	r.loop.Client = storedWithHalfAByte{r.loop.Client}
	r.loop.Steps = append(r.loop.Steps, step{Name: "look", Run: func(p *v1alpha1.Pool, _ context.Context) error {
		equal(t, "the quota", p.Spec.Quota, nil)
		return nil
	}})
	equal(t, "writes", r.pass().writes, "status")
	r.want(stalled, "True InvalidSpec: spec.quota is 500m, but must be")
	r.want(ready, "True")
}
