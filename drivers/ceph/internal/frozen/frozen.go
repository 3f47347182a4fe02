// Package frozen finds the monitors, OSDs and metadata servers whose processes have stopped running without ending.
//
// Ceph goes on without such a daemon within half a minute, but nothing would restart it until its liveness probe had failed
// for three. That probe has to be patient, because a long command keeps a sound daemon from answering it. So a daemon counts as
// frozen if Ceph has given up on it, and its port takes a connection and says nothing. The kernel accepts the connection
// for any process, and a daemon that is merely busy, or cut off from its peers, still greets.
package frozen

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

const (
	// longestLag is how long Ceph's maps can show a daemon as serving after its process has been replaced.
	longestLag = 30 * time.Second
	// An absent daemon is called at most once in callEvery. After watchFor, it is left to its liveness probe.
	callEvery = 5 * time.Second
	watchFor  = 3 * time.Minute
)

type name struct{ daemonType, id string }

// sighting is the last time that a daemon served.
type sighting struct {
	address    string
	at, called time.Time
}

// Watch remembers one cluster's daemons. The zero value is ready for use.
type Watch struct {
	mu   sync.Mutex
	seen map[name]sighting
}

// Hung reads Ceph's maps, and calls the daemons that have dropped out of them. That takes up to four seconds.
func (w *Watch) Hung(ctx context.Context, ceph *client.Reader) ([]driver.Hung, error) {
	monmap, monErr := ceph.MonMap(ctx)
	osdmap, osdErr := ceph.OSDMap(ctx)
	fsmap, fsErr := ceph.FSMap(ctx)
	if err := cmp.Or(monErr, osdErr, fsErr); err != nil {
		return nil, err
	}
	return call(ctx, ceph, w.absent(serving(monmap, osdmap, fsmap), time.Now())), nil
}

// serving returns the address of each daemon that Ceph hears from.
func serving(monmap *model.MonMap, osdmap *model.OSDMap, fsmap *model.FSMap) map[name]string {
	addresses := map[name]string{}
	for _, monitor := range monmap.Mons {
		if monmap.InQuorum(monitor.Name) {
			addresses[name{model.TypeMon, monitor.Name}] = monitor.Address()
		}
	}
	for _, osd := range osdmap.OSDs {
		if osd.Up == 1 {
			addresses[name{model.TypeOSD, strconv.Itoa(osd.ID)}] = osd.Address
		}
	}
	servers := slices.Clone(fsmap.Standbys)
	for _, fs := range fsmap.Filesystems {
		for _, server := range fs.Map.Servers {
			servers = append(servers, server)
		}
	}
	for _, server := range servers {
		if server.LaggySince == "" {
			addresses[name{model.TypeMDS, server.Name}] = server.Address
		}
	}
	return addresses
}

// absent notes the daemons that serve, and returns those of the others that are due to be called.
func (w *Watch) absent(serving map[name]string, now time.Time) map[name]sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[name]sighting{}
	}
	for daemon, address := range serving {
		if hostPort, _, _ := strings.Cut(address, "/"); hostPort != "" {
			w.seen[daemon] = sighting{address: hostPort, at: now}
		}
	}
	due := map[name]sighting{}
	for daemon, last := range w.seen {
		switch _, serves := serving[daemon]; {
		case now.Sub(last.at) > watchFor:
			delete(w.seen, daemon)
		case !serves && now.Sub(last.called) >= callEvery:
			last.called = now
			w.seen[daemon], due[daemon] = last, last
		}
	}
	return due
}

func call(ctx context.Context, ceph client.Dialer, absent map[name]sighting) (hung []driver.Hung) {
	var calls sync.WaitGroup
	var adding sync.Mutex
	for daemon, last := range absent {
		calls.Go(func() {
			if ceph.IsMute(ctx, last.address) {
				adding.Lock()
				defer adding.Unlock()
				// A daemon that is starting does not greet either, for as long as it takes to open its store.
				hung = append(hung, driver.Hung{Type: daemon.daemonType, ID: daemon.id, StartedBefore: last.at.Add(-longestLag)})
			}
		})
	}
	calls.Wait()
	return hung
}
