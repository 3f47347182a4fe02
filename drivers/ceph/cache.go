package ceph

import (
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// freshFor lets the passes that one event sets off share one read of each map.
const freshFor = 150 * time.Millisecond

// cache holds the answers to commands that only read. Any write makes them all stale.
type cache struct {
	writes  atomic.Int64
	answers sync.Map
}

type answer[T any] struct {
	mu     sync.Mutex
	writes int64
	at     time.Time
	value  *T
	err    error
}

func (c *cache) forget() { c.writes.Add(1) }

// read returns a shared answer, which the caller must not change.
func read[T any](s *system, send func(link.Command) ([]byte, error), command link.Command) (*T, error) {
	entry, _ := s.maps.answers.LoadOrStore(command.Prefix, &answer[T]{})
	a := entry.(*answer[T])
	writes := s.maps.writes.Load()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.writes < writes || time.Since(a.at) > freshFor {
		a.writes = s.maps.writes.Load()
		value, err := link.Decode[T](send(command))
		a.value, a.err, a.at = &value, err, time.Now()
	}
	return a.value, a.err
}
