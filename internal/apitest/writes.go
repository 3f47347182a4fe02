package apitest

import (
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
)

// Writes records the requests, other than reads, that are made through a configuration.
type Writes struct {
	mu   sync.Mutex
	seen []string
}

// RecordWrites returns a copy of cfg whose writes are recorded.
func RecordWrites(cfg *rest.Config) (*rest.Config, *Writes) {
	w := &Writes{}
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{w, next} })
	return cfg, w
}

// Take returns the writes since the last call, each as "METHOD /path".
func (w *Writes) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.seen
	w.seen = nil
	return seen
}

type recorder struct {
	writes *Writes
	next   http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		r.writes.mu.Lock()
		r.writes.seen = append(r.writes.seen, req.Method+" "+req.URL.Path)
		r.writes.mu.Unlock()
	}
	return r.next.RoundTrip(req)
}
