package operator

import (
	"context"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/rest"
)

// renewWithin is how long a leader goes on without renewing its lease. A standby takes the lease after 15 seconds.
const renewWithin = 10 * time.Second

// leaseConfig gives the lease a connection of its own, so that renewing it never waits behind a burst of other requests.
func leaseConfig(shared *rest.Config) *rest.Config {
	own := rest.CopyConfig(shared)
	if own.Dial == nil {
		// Clients share a connection unless their ways to dial differ.
		own.Dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	return own
}

// endAfterAStall ends a leader that has been frozen for so long that the standby may have taken over. The election counts only
// from its next attempt to renew, and would let both work side by side for another renewWithin.
func endAfterAStall(ctx context.Context) error {
	for {
		before := time.Now()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if stall := time.Since(before); stall > renewWithin {
			return fmt.Errorf("the operator has stood still for %s, so another may be leading", stall.Round(time.Second))
		}
	}
}
