package ceph

import (
	"errors"
	"sync"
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

// chores runs long jobs in the background, two at a time. A job lost with the operator is asked for again.
type chores struct {
	mu      sync.Mutex
	slots   chan struct{}
	running map[string]bool
	failed  map[string]error
}

// start starts a job unless it is running. It returns the error, if any, of the job's last run.
func (c *chores) start(name string, job func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots == nil {
		c.slots, c.running, c.failed = make(chan struct{}, 2), map[string]bool{}, map[string]error{}
	}
	if !c.running[name] {
		c.running[name] = true
		go c.run(name, job)
	}
	return c.failed[name]
}

func (c *chores) run(name string, job func() error) {
	c.slots <- struct{}{}
	err := job()
	<-c.slots
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, name)
	delete(c.failed, name)
	if err != nil {
		c.failed[name] = err
	}
}

func (c *chores) isRunning(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[name]
}
