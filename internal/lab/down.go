package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/process"
)

const stopLimit = 30 * time.Second

// Down removes the lab, or what a killed one left, with its disks and its second site. The cache stays.
func (l *Lab) Down(ctx context.Context) error {
	l = cmp.Or(l.first, l)
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return l.clear()
}

// clear keeps the state until everything that it names has gone, so that it can be repeated.
func (l *Lab) clear() error {
	if second, err := l.Site("b"); err == nil && second != l {
		if err := second.clear(); err != nil {
			return err
		}
	} else if err != nil && !errors.Is(err, errOneSite) {
		return err
	}
	s, err := l.read()
	switch {
	case errors.Is(err, ErrNotRunning):
	case err != nil:
		return err
	// After a restart of the host, the recorded numbers belong to others.
	case s.Boot == process.BootID():
		if err := l.stop(s); err != nil {
			return err
		}
	}
	return l.home.Empty()
}

// stop takes no context: half a teardown is worse than a few seconds' wait.
func (l *Lab) stop(s *state) error {
	if err := errors.Join(l.powerOffAll(s), l.save(s)); err != nil {
		return err
	}
	if err := end(s.cgroup(), s.Control, s.Hub); err != nil {
		return err
	}
	return s.Caller.Undelegate()
}

func (l *Lab) powerOffAll(s *state) error {
	var group errgroup.Group
	for _, n := range s.Nodes {
		group.Go(func() error { return l.powerOff(s, n) })
	}
	return group.Wait()
}

// end kills a group's processes and removes it.
func end(group cgroup.Group, leaders ...process.ID) error {
	if err := errors.Join(group.Freeze(), group.Kill()); err != nil {
		return err
	}
	return awaitEnd(group, stopLimit, leaders...)
}

func awaitEnd(group cgroup.Group, limit time.Duration, leaders ...process.ID) error {
	return process.Await(context.Background(), limit, func() error {
		for _, leader := range leaders {
			if leader.Alive() {
				return fmt.Errorf("process %d has not ended", leader.PID)
			}
		}
		return group.Remove()
	})
}
