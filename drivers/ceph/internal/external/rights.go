package external

import (
	"cmp"
	"errors"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

// errNotAllowed matches the errors that name a capability which the key lacks.
const errNotAllowed = kit.Cause("NotAllowed")

// observeWithPresentRights notices when Ceph's administrator has given the key what it lacked. A connection keeps the
// capabilities that it was made with, so a refusal is tried again on a new one. The connection that everything else uses is
// made anew only if that has helped, since its users must wait meanwhile.
func (s *System) observeWithPresentRights(observe func(*System) (driver.DataState, error)) (driver.DataState, error) {
	state, err := observe(s)
	if refusal := cmp.Or(err, state.Unusable); errors.Is(refusal, errNotAllowed) {
		fresh := New()
		defer fresh.Close()
		if second, err := observe(fresh); isOutdated(refusal, cmp.Or(err, second.Unusable)) {
			s.ceph.Reset()
		}
	}
	return state, err
}

// isOutdated reports whether a new connection has got further than a refusal, if only to the next thing that the key lacks.
func isOutdated(refusal, afresh error) bool {
	return afresh == nil || (afresh.Error() != refusal.Error() && !errors.Is(afresh, client.ErrUnreachable))
}
