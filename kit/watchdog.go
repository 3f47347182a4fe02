package kit

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// Watchdog notices a pass that ignores its deadline, as a call into a C library can. The zero value
// is ready to use.
type Watchdog struct {
	mu      sync.Mutex
	running map[*watched]struct{}
}

type watched struct {
	name string
	due  time.Time
}

func (w *Watchdog) watch(name string, limit time.Duration) (done func()) {
	if w == nil {
		return func() {}
	}
	pass := &watched{name: name, due: time.Now().Add(limit)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running == nil {
		w.running = map[*watched]struct{}{}
	}
	w.running[pass] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, pass)
	}
}

// Check is a health check that fails while a worker is stuck.
func (w *Watchdog) Check(*http.Request) error { return w.stuck(time.Now()) }

func (w *Watchdog) stuck(now time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for pass := range w.running {
		if now.After(pass.due) {
			return fmt.Errorf("the pass over %s is %s overdue", pass.name, now.Sub(pass.due).Round(time.Second))
		}
	}
	return nil
}
