package process

import "time"

// Clock lets the simulation jump from one event to the next.
type Clock struct {
	// Now is the time up to which the cluster has been simulated, and Next the time of its next event, if any.
	Now, Next time.Time
}

// Due reports whether a time has come. If not, the cluster settles again when it does.
func (c *Clock) Due(t time.Time) bool {
	if t.After(c.Now) && (c.Next.IsZero() || t.Before(c.Next)) {
		c.Next = t
	}
	return !t.After(c.Now)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
