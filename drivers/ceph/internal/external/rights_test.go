package external

import (
	"errors"
	"testing"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

func TestTheConnectionIsRenewedOnlyIfThatHelps(t *testing.T) {
	refusal := kit.Stalled("NotAllowed", "It needs one capability")
	for afresh, want := range map[error]bool{
		nil: true,
		kit.Stalled("NotAllowed", "It needs another capability"): true,
		kit.Waiting("Creating", "The pool is being prepared"):    true,
		kit.Stalled("NotAllowed", "It needs one capability"):     false,
		client.Unreachable(errors.New("no monitor answers")):     false,
	} {
		if isOutdated(refusal, afresh) != want {
			t.Errorf("%v: want %v", afresh, want)
		}
	}
}
