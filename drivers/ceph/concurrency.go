package ceph

import (
	"cmp"
	"errors"
	"maps"
	"sync"
	"time"
)

// each runs work on all items side by side.
func each[T any](items []T, work func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = work(item) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// chores runs jobs in the background, in the order in which they were asked for. A job lost with the operator is asked for again.
type chores struct {
	// atOnce is how many run side by side. The default is two.
	atOnce int

	mu    sync.Mutex
	slots chan struct{}
	// running says of each job that runs or waits whether it is to be repeated.
	running map[string]bool
	failed  map[string]error
}

// repeatAfter lets one repeat of a job serve a whole burst of requests.
const repeatAfter = 500 * time.Millisecond

// start starts a job unless it is running. It returns the error, if any, of the job's last run.
func (c *chores) start(name string, job func() error) error { return c.ask(name, job, false) }

// restart is start for a job that must see what has just changed: if it is running, it runs once more.
func (c *chores) restart(name string, job func() error) error { return c.ask(name, job, true) }

func (c *chores) ask(name string, job func() error, repeat bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots == nil {
		c.slots, c.running, c.failed = make(chan struct{}, cmp.Or(c.atOnce, 2)), map[string]bool{}, map[string]error{}
	}
	if again, running := c.running[name]; running {
		c.running[name] = again || repeat
	} else {
		c.running[name] = false
		go c.run(name, job)
	}
	return c.failed[name]
}

func (c *chores) run(name string, job func() error) {
	for {
		c.slots <- struct{}{}
		err := job()
		<-c.slots
		if !c.finish(name, err) {
			return
		}
		time.Sleep(repeatAfter)
	}
}

func (c *chores) finish(name string, err error) (again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.failed, name)
	if err != nil {
		c.failed[name] = err
	}
	if again = c.running[name]; again {
		c.running[name] = false
	} else {
		delete(c.running, name)
	}
	return again
}

func (c *chores) isRunning(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, running := c.running[name]
	return running
}

// table is a map for use by several goroutines. The zero value is empty.
type table[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (t *table[K, V]) get(key K) (V, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok := t.values[key]
	return value, ok
}

func (t *table[K, V]) set(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = map[K]V{}
	}
	t.values[key] = value
}

func (t *table[K, V]) remove(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.values, key)
}

func (t *table[K, V]) removeIf(match func(K, V) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.values, match)
}

func (t *table[K, V]) all() map[K]V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.values)
}
