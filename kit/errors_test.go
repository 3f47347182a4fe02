package kit

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestErrorsAreSplitWithoutLosingWords(t *testing.T) {
	wait, stall, fail := Waiting("W", "wait"), Stalled("S", "stall"), errors.New("fail")
	for _, c := range []struct {
		err              error
		parts            []string
		waiting, stalled bool
	}{
		{nil, nil, false, false},
		{fail, []string{"fail"}, false, false},
		{fmt.Errorf("pool: %w", stall), []string{"pool: stall"}, false, true},
		{errors.Join(wait, errors.Join(stall, fail)), []string{"wait", "stall", "fail"}, true, true},
		{fmt.Errorf("on a: %w!", errors.Join(stall, wait)), []string{"on a: stall!", "on a: wait!"}, true, true},
		{fmt.Errorf("pool x: %w: %w", fail, wait), []string{"pool x: fail: wait"}, true, false},
	} {
		var parts []string
		for _, part := range flatten(c.err) {
			parts = append(parts, part.Error())
		}
		if !slices.Equal(parts, c.parts) || IsWaiting(c.err) != c.waiting || IsStalled(c.err) != c.stalled {
			t.Errorf("%q: parts %q, waiting %t, stalled %t", c.err, parts, IsWaiting(c.err), IsStalled(c.err))
		}
	}
}
