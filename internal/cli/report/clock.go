package report

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// serverClock tells the time by the API server, because a workstation's clock can be minutes off the cluster's.
type serverClock struct {
	// ahead is how far the server's clock is ahead of this machine's, in nanoseconds.
	ahead atomic.Int64
}

type clockKey struct{}

// withClock returns a clock that the answers to requests under the new context set.
func withClock(ctx context.Context) (context.Context, *serverClock) {
	clock := &serverClock{}
	return context.WithValue(ctx, clockKey{}, clock), clock
}

func (c *serverClock) now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// WithServerTime wraps a client's transport, so that reports judge ages by the API server's clock.
func WithServerTime(next http.RoundTripper) http.RoundTripper { return dateReader{next} }

type dateReader struct{ next http.RoundTripper }

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if clock, ok := request.Context().Value(clockKey{}).(*serverClock); ok && err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			clock.ahead.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (d dateReader) WrappedRoundTripper() http.RoundTripper { return d.next }
