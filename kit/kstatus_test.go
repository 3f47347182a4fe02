//go:build apiserver

package kit_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keelson.dev/keelson/kit"
)

func TestConditionsKeepKstatusInvariants(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		must(t, seed.Value.Set("1"))
	}
	one := rapid.SampledFrom([]error{
		nil, nil, kit.Waiting("Starting", "soon"), kit.Stalled("NoDisk", "add one"), errors.New("boom"),
		kit.Stalled("", "%s", strings.Repeat("é\xff", 20000)),
	})
	result := rapid.Map(rapid.SliceOfN(one, 0, 2), func(errs []error) error { return errors.Join(errs...) })

	// One Pool serves every case, so each also starts from the conditions that the last one left.
	r := newRig(t)
	r.pass()
	rapid.Check(t, func(t *rapid.T) {
		r.patch(fmt.Sprintf(`{"spec":{"replicas":%d}}`, rapid.IntRange(2, 3).Draw(t, "replicas")))
		a, advice, b := result.Draw(t, "a"), result.Draw(t, "advice"), result.Draw(t, "b")
		r.results = map[string]error{"a": a, "advice": advice, "b": b}
		reported := a
		if a == nil {
			reported = errors.Join(advice, b)
		}
		got := r.pass()

		isStalled := kit.IsStalled(reported)
		for conditionType, want := range map[string]bool{
			ready: a == nil && b == nil, stalled: isStalled, reconciling: reported != nil && !isStalled,
		} {
			c := kit.Condition(r.pool, conditionType)
			if kit.IsTrue(r.pool, conditionType) != want || c.ObservedGeneration != r.pool.Generation {
				t.Fatalf("at generation %d, want %s to be %t: %+v", r.pool.Generation, conditionType, want, c)
			}
			if abnormal := want != (conditionType == ready); abnormal && c.Message == "" {
				t.Fatalf("%s does not say why", conditionType)
			}
		}
		if r.pool.Status.ObservedGeneration != r.pool.Generation {
			t.Fatalf("observed generation %d of %d", r.pool.Status.ObservedGeneration, r.pool.Generation)
		}
		if got.writes != "" && got.writes != "status" || got.next <= 0 || got.next > resync {
			t.Fatalf("pass: %+v", got)
		}
		if again := r.pass(); again.writes != "" || again.events != "" {
			t.Fatalf("the repeated pass was not idle: %+v", again)
		}
	})
}
