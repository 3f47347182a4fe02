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
	// at is when the answer was last known to be right, and fetched when it came.
	at, fetched time.Time
	epoch, size int
	value       *T
	err         error
}

func (c *cache) forget() { c.writes.Add(1) }

// locked returns the answer to a command, and whether it is from after the last write.
func locked[T any](c *cache, command link.Command) (a *answer[T], current bool) {
	entry, _ := c.answers.LoadOrStore(command.Prefix, &answer[T]{})
	a, writes := entry.(*answer[T]), c.writes.Load()
	a.mu.Lock()
	return a, a.writes >= writes
}

func (a *answer[T]) fetch(c *cache, send func(link.Command) ([]byte, error), command link.Command) {
	a.writes = c.writes.Load()
	out, err := send(command)
	value, err := link.Decode[T](out, err)
	a.size = len(out)
	a.value, a.err, a.at, a.fetched = &value, err, time.Now(), time.Now()
}

// read returns a shared answer, which the caller must not change.
func read[T any](s *system, send func(link.Command) ([]byte, error), command link.Command) (*T, error) {
	a, current := locked[T](&s.maps, command)
	defer a.mu.Unlock()
	// An answer lasts a second longer for each megabyte.
	if !current || time.Since(a.at) > freshFor+time.Duration(a.size)*time.Microsecond {
		a.fetch(&s.maps, send, command)
	}
	return a.value, a.err
}

// readOfEpoch is read for the large answers that follow from the OSD map alone. It asks for them again only
// when the map has a new epoch, or after a minute, since a recovery can use an epoch twice.
func readOfEpoch[T any](s *system, command link.Command) (*T, error) {
	a, current := locked[T](&s.maps, command)
	defer a.mu.Unlock()
	if current && time.Since(a.at) <= freshFor {
		return a.value, a.err
	}
	writes := s.maps.writes.Load()
	stat, err := link.Decode[struct{ Epoch int }](s.link.Mon(link.Command{Prefix: "osd stat"}))
	switch {
	case err != nil:
		a.value, a.err = new(T), err
	case a.err != nil || a.epoch != stat.Epoch || time.Since(a.fetched) > time.Minute:
		a.fetch(&s.maps, s.link.Mon, command)
	}
	a.writes, a.epoch, a.at = writes, stat.Epoch, time.Now()
	return a.value, a.err
}
