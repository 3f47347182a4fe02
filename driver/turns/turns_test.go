package turns

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersOfOneNameTakeTurnsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names ByName
		done, err := names.Take(t.Context(), "a")
		if err != nil {
			t.Fatal(err)
		}
		var order []int
		for i := range 3 {
			go func() {
				_ = names.Do(t.Context(), "a", func() error {
					order = append(order, i)
					return nil
				})
			}()
			synctest.Wait()
		}
		if err := names.Do(t.Context(), "b", func() error { return nil }); err != nil {
			t.Errorf("another name: %v", err)
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := names.Take(impatient, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a caller that gave up got %v", err)
		}
		if len(order) > 0 {
			t.Errorf("%v ran out of turn", order)
		}
		done()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 1, 2}) || len(names.lines) > 0 {
			t.Errorf("the order was %v, and %d names are remembered", order, len(names.lines))
		}
	})
}
