package client

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
)

// Link is a Connection that is made, and made again, in the background. While there is none its calls
// return at once, so a cluster that is down holds up nobody.
type Link struct {
	ctx  context.Context
	stop context.CancelFunc
	// options are given to each connection.
	options []Option

	mu      sync.Mutex
	targets []Target
	session *session
	dialing bool
	// first is closed when the first attempt to connect has ended.
	first chan struct{}
	why   error
	// since is when the attempts to connect began.
	since time.Time
}

type session struct {
	conn  *rados.Conn
	key   string
	users sync.WaitGroup
}

// NewLink returns a Link that connects when it is first used.
func NewLink() *Link { return newLink(Timeouts) }

func newLink(options []Option) *Link {
	ctx, stop := context.WithCancel(context.Background())
	return &Link{ctx: ctx, stop: stop, options: options, first: make(chan struct{}), why: errors.New("connecting to the monitors")}
}

func (l *Link) Aim(targets ...Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.targets = targets
}

func (l *Link) Key() string {
	s, err := l.acquire()
	if err != nil {
		return ""
	}
	defer s.users.Done()
	return s.key
}

func (l *Link) Use(work func(*rados.Conn) error) error {
	s, err := l.acquire()
	if err != nil {
		return err
	}
	defer s.users.Done()
	err = work(s.conn)
	// ESHUTDOWN is how Ceph says that this client has been blocklisted.
	if errors.Is(err, errNoAnswer) || Errno(err) == syscall.ESHUTDOWN {
		l.retire(s)
		return Unreachable(err)
	}
	return err
}

// Send implements Connection. A command for the manager goes by way of a monitor too: when librados gives up on a
// command that it has sent to the manager itself, it still writes a late answer to the stack of the call that has
// returned, and the process crashes.
func (l *Link) Send(ctx context.Context, request Request) (out []byte, text string, err error) {
	err = l.Use(func(conn *rados.Conn) error {
		// The wait for the first connection may have outlasted the caller.
		if ctx.Err() != nil {
			return ctx.Err()
		}
		out, text, err = conn.MonCommandWithInputBuffer(request.JSON, request.Input)
		if isTimeout(err) && !request.ToManager {
			return errNoAnswer
		}
		return err
	})
	return out, text, err
}

// firstGrace spares a healthy cluster from being reported as unreachable each time the operator starts.
const firstGrace = 2 * time.Second

func (l *Link) acquire() (*session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil && !l.dialing && l.ctx.Err() == nil {
		l.dialing, l.since = true, time.Now()
		go l.dial()
	}
	if first := l.first; first != nil {
		l.mu.Unlock()
		select {
		case <-first:
		case <-time.After(firstGrace):
		}
		l.mu.Lock()
	}
	if l.session == nil {
		return nil, Unreachable(l.why)
	}
	l.session.users.Add(1)
	return l.session, nil
}

func (l *Link) dial() {
	started := time.Now()
	for l.ctx.Err() == nil {
		l.mu.Lock()
		targets := l.targets
		l.mu.Unlock()
		s, err := dialAny(l.ctx, targets, l.options)

		l.mu.Lock()
		l.session, l.why, l.dialing = s, err, s == nil
		if l.first != nil {
			close(l.first)
			l.first = nil
		}
		l.mu.Unlock()
		if s != nil {
			if l.ctx.Err() != nil {
				l.retire(s)
			}
			return
		}
		select {
		case <-l.ctx.Done():
		case <-time.After(min(100*time.Millisecond+time.Since(started)/50, 2*time.Second)):
		}
	}
}

func dialAny(ctx context.Context, targets []Target, options []Option) (*session, error) {
	err := errors.New("the cluster has no monitor")
	for _, target := range targets {
		var conn *rados.Conn
		if conn, err = Dial(ctx, target, options...); err == nil {
			return &session{conn: conn, key: target.Key}, nil
		}
		if Errno(err) == 0 {
			// The monitors did not get as far as judging the key.
			break
		}
	}
	return nil, err
}

// retire takes a session out of use, and shuts it down when its last user has returned.
func (l *Link) retire(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s == nil || l.session != s {
		return
	}
	l.session, l.why = nil, errNoAnswer
	go func() {
		s.users.Wait()
		s.conn.Shutdown()
	}()
}

func (l *Link) DownFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dialing {
		return 0
	}
	return time.Since(l.since)
}

func (l *Link) Close() {
	l.stop()
	l.Reset()
}

func (l *Link) Reset() {
	l.mu.Lock()
	s := l.session
	l.mu.Unlock()
	l.retire(s)
}
