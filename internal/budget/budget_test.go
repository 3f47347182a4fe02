package budget

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// oneBudget is an API server that holds one budget.
type oneBudget struct {
	client.Client
	stored policyv1.PodDisruptionBudget
}

func (c *oneBudget) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	c.stored.DeepCopyInto(obj.(*policyv1.PodDisruptionBudget))
	return nil
}

func (c *oneBudget) Update(_ context.Context, obj client.Object, _ ...client.UpdateOption) error {
	obj.(*policyv1.PodDisruptionBudget).DeepCopyInto(&c.stored)
	return nil
}

func TestABudgetStaysOpenOnlyWhileItIsConfirmed(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			api := &oneBudget{}
			e := &expiry{client: api, seen: map[client.ObjectKey]sighting{}}
			look := func() time.Duration {
				result, err := e.Reconcile(t.Context(), reconcile.Request{})
				if err != nil {
					t.Fatal(err)
				}
				return result.RequeueAfter
			}
			for range 10 {
				time.Sleep(ConfirmEvery)
				Open(&api.stored, time.Now().Add(skew))
				if look(); !IsOpen(&api.stored) {
					t.Fatalf("with the operator's clock off by %s, a confirmed budget was closed", skew)
				}
			}
			last := time.Now()
			for wait := look(); wait > 0; wait = look() {
				time.Sleep(wait)
			}
			if IsOpen(&api.stored) || time.Since(last) != Lasts {
				t.Errorf("with the operator's clock off by %s, %s after the last confirmation: open is %v", skew, time.Since(last), IsOpen(&api.stored))
			}
		})
	}
}
