package client

import (
	"context"
	"reflect"
	"sync/atomic"
	"weak"
)

// relay passes the answer to one request on to all who were waiting when it was sent. It keeps none that nobody uses.
type relay[T any] struct {
	// sent counts the requests.
	sent atomic.Int64
	last weak.Pointer[reply[T]]
}

type reply[T any] struct {
	value T
	err   error
}

// Fresh returns the answer to a request that was sent after it was called. It is for an answer that must not be old, and
// is too large to be fetched for each of many callers at once. As with Cached, the answer is shared, and is never nil.
func (q Read[T]) Fresh(ctx context.Context, r *Reader) (*T, error) {
	key := cacheKey{"fresh " + q.String(), reflect.TypeFor[T]()}
	entry, _ := r.cache.relays.LoadOrStore(key, &relay[T]{})
	shared := entry.(*relay[T])
	sentBefore := shared.sent.Load()
	done, err := r.cache.fetching.Take(ctx, key.command)
	if err != nil {
		return new(T), err
	}
	defer done()
	if last := shared.last.Value(); last != nil && shared.sent.Load() > sentBefore {
		return &last.value, last.err
	}
	shared.sent.Add(1)
	got := &reply[T]{}
	got.value, got.err = q.Get(ctx, r)
	if shared.last = weak.Make(got); ctx.Err() != nil {
		// One caller's deadline is no answer for the next.
		shared.last = weak.Pointer[reply[T]]{}
	}
	return &got.value, got.err
}
