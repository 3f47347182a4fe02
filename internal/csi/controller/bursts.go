package controller

import (
	"context"
	"sync"

	"keelson.dev/keelson/driver/turns"
)

// burstSize is how many snapshots share one hold on their volume's lock. Each mostly waits for the storage system to commit
// something, which it can do for several at once. Between two holds, the volume can be attached or detached.
const burstSize = 4

// bursts lets calls that overlap share a lock. The zero value is ready to use.
type bursts struct {
	// joining admits one caller at a time for each name.
	joining turns.ByName
	mu      sync.Mutex
	open    map[string]*burst
}

type burst struct {
	joined, working int
	release         func()
}

// join calls lock, unless an earlier caller holds that lock and its burst has room. The last to leave releases it.
func (b *bursts) join(ctx context.Context, name string, lock func() (release func(), err error)) (leave func(), _ error) {
	joined, err := b.joining.Take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer joined()
	if leave := b.enter(name, nil); leave != nil {
		return leave, nil
	}
	release, err := lock()
	if err != nil {
		return nil, err
	}
	return b.enter(name, &burst{release: release}), nil
}

// enter adds a caller to a new burst, or else to the open one. It returns nil if there is neither.
func (b *bursts) enter(name string, ours *burst) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = map[string]*burst{}
	}
	if ours != nil {
		b.open[name] = ours
	} else if ours = b.open[name]; ours == nil || ours.joined == burstSize {
		return nil
	}
	ours.joined++
	ours.working++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if ours.working--; ours.working == 0 {
			delete(b.open, name)
			ours.release()
		}
	}
}
