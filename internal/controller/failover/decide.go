package failover

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/driver"
)

// longDead nodes have nothing to do with the one that has just vanished.
const longDead = 10 * time.Minute

// pulse is what is known of a node's kubelet.
type pulse struct {
	// heard is when it last gave a sign of life, and every is how often it should.
	heard time.Time
	every time.Duration
	// unreachable is true once Kubernetes has given up on it.
	unreachable bool
}

// missedAt is when a number of renewals in a row are overdue. A kubelet adds up to 4% to each pause.
func (p pulse) missedAt(renewals int) time.Time {
	return p.heard.Add(time.Duration(renewals) * p.every * 11 / 10)
}

// silentAt is when the node starts to count as silent, unless it is heard before.
func (p pulse) silentAt() time.Time { return p.missedAt(2) }

// tooManyVanished reports a loss that is likelier to be the network's, or the API server's, than the nodes'. A node counts
// as present only if it has been heard since the silent one first missed its turn.
func tooManyVanished(silent pulse, all []pulse, now time.Time) error {
	vanished, total := 0, 0
	for _, other := range all {
		switch {
		case other.heard.After(silent.missedAt(1)) && now.Before(other.silentAt()):
			total++
		case silent.heard.Sub(other.heard) < longDead:
			vanished, total = vanished+1, total+1
		}
	}
	if vanished > 0 && vanished*2 >= total {
		return fmt.Errorf("%d of %d nodes have vanished together", vanished, total)
	}
	return nil
}

var errStillWorking = errors.New("the node's volumes are still in touch with the storage system")

// judge says whether a silent node is dead, given the state of its volumes' clients, and the error with which any of them
// could not be asked. If it is not, held is the reason to tell the user, or nil if it is only too early to say.
func judge(node pulse, clients []driver.ClientState, unasked error) (dead bool, held error) {
	switch {
	case slices.Contains(clients, driver.ClientAnswers):
		return false, errStillWorking
	case slices.Contains(clients, driver.ClientSilent):
		return true, nil
	case !node.unreachable:
		return false, nil
	case unasked != nil:
		// No fence could go up either.
		return false, fmt.Errorf("the storage system cannot say whether the node still writes: %w", unasked)
	}
	return true, nil
}
