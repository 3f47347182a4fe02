// Package client is the driver's only way to Ceph. It owns the connection, the types of commands, and a cache of
// Ceph's maps.
//
// A command is a Read or a Write. Code that observes is given a Reader, which cannot send a Write; code that applies
// is given a Client. Each package declares the commands that it needs as small constructors, so that the names and
// types of a command's arguments are spelled in one place:
//
//	func markDown(ids []string) client.Write { return client.NewWrite("osd down", client.Arg("ids", ids)) }
//
// A command returns when its context ends, though Ceph may still carry it out. Below the Client is the Connection,
// which deals in bytes and error numbers: a Link to a real cluster, or a simulation.
//
// The driver reads the time from package time. Tests control it with testing/synctest.
package client

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/kit"
)

// Connection carries commands to one cluster. While there is no quorum, Send and Use fail at once with Unreachable.
type Connection interface {
	// Send returns a command's output and Ceph's explanation. A refusal has a method ErrorCode, as go-ceph's errors do.
	Send(ctx context.Context, request Request) (out []byte, text string, err error)
	// Use calls work with the RADOS connection, which stays open until it returns.
	Use(work func(*rados.Conn) error) error
	// Close ends the connection for good.
	Close()
	Dialer
}

// Dialer is the part of a Connection that decides where it leads. Nothing in it changes the cluster.
type Dialer interface {
	// Aim sets the targets of the next connection, which are tried in order.
	Aim(targets ...Target)
	// Key returns the key that the connection was made with, or nothing if there is no connection.
	Key() string
	// DownFor returns how long the attempts to connect have been failing.
	DownFor() time.Duration
	// IsMute reports whether a daemon's port takes a connection and then says nothing. It waits up to four seconds.
	IsMute(ctx context.Context, address string) bool
	// Reset ends the connection. The next use makes another.
	Reset()
}

// Request is a command as it goes over the wire.
type Request struct {
	JSON, Input []byte
	// ToManager is true if the monitors pass it on, so that a timeout says nothing about them.
	ToManager bool
}

// Reader observes a cluster.
type Reader struct {
	Dialer
	conn Connection
	// broken, if set, is the result of every call.
	broken error
	life   context.Context
	// writes counts the Writes that have ended. Each makes every cached answer stale.
	writes atomic.Int64
	cache  cache
	// scope is set only for a guest.
	scope atomic.Pointer[string]
}

// Client observes and changes a cluster.
type Client struct {
	*Reader
	stop     context.CancelFunc
	watchers []func(Write)
}

// New returns a Client that owns the connection.
func New(conn Connection) *Client {
	life, stop := context.WithCancel(context.Background())
	return &Client{Reader: &Reader{Dialer: conn, conn: conn, life: life}, stop: stop}
}

// Failing returns a Client whose every call fails with err.
func (c *Client) Failing(err error) *Client {
	return &Client{Reader: &Reader{Dialer: c.conn, conn: c.conn, life: c.life, broken: err}, stop: c.stop}
}

// Watch has a function called after each Write, even one that failed. It must be called before the first command.
func (c *Client) Watch(written func(Write)) { c.watchers = append(c.watchers, written) }

// Close ends the connection and the Background context.
func (c *Client) Close() {
	c.stop()
	c.conn.Close()
}

// Background returns the context for a job that outlives a reconcile. It ends when the Client is closed.
func (r *Reader) Background() context.Context { return r.life }

// Do sends commands in order, and stops at the first that fails.
func (c *Client) Do(ctx context.Context, writes ...Write) error {
	for _, w := range writes {
		if _, err := c.Exchange(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// DoAll sends commands side by side, which lets the monitors commit them in one round.
func (c *Client) DoAll(ctx context.Context, writes ...Write) error {
	return work.Each(writes, func(w Write) error { return c.Do(ctx, w) })
}

// Exchange sends a command and returns its answer.
func (c *Client) Exchange(ctx context.Context, w Write) ([]byte, error) {
	return c.send(ctx, w.command, func() {
		c.writes.Add(1)
		for _, written := range c.watchers {
			written(w)
		}
	})
}

// send calls ended when Ceph has answered, which may be after ctx has ended: librados cannot be interrupted.
func (r *Reader) send(ctx context.Context, c command, ended func()) ([]byte, error) {
	if err := cmp.Or(r.broken, ctx.Err()); err != nil {
		return nil, err
	}
	if c.toManager {
		// Without a manager, the command would wait out its whole time limit.
		if available, err := r.hasManager(ctx); err != nil {
			return nil, err
		} else if !available {
			return nil, kit.Waiting(ReasonNoManager, "Waiting for one of Ceph's managers to become active")
		}
	}
	var out []byte
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		out, text, err = r.conn.Send(ctx, c.request())
		ended()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("ceph %s: %w", c.prefix, ctx.Err())
	case err := <-done:
		switch {
		case isTimeout(err) && c.toManager:
			return nil, kit.Waiting(ReasonNoManager, "Ceph's manager does not answer %q", c.prefix)
		case isTimeout(err):
			return nil, Unreachable(errNoAnswer)
		case lacksModule(text, err):
			return nil, kit.Waiting("ModuleNotLoaded", "Ceph's manager has not loaded the module for %q. That takes some seconds after it starts", c.prefix)
		}
		return out, c.refusal(text, err)
	}
}

// hasManager asks a guest's question in a way that its key allows.
func (r *Reader) hasManager(ctx context.Context) (bool, error) {
	if r.IsGuest() {
		status, err := r.Status(ctx)
		return status.Managers.Available, err
	}
	stat, err := r.MgrStat(ctx)
	return stat.Available, err
}

// Use calls do with the RADOS connection, unless ctx has ended. It then waits for do, because the caller's locks
// must outlast its work; each operation in it is bounded by Timeouts. No type keeps do from writing, so code that
// was given only a Reader has to refrain.
func (r *Reader) Use(ctx context.Context, do func(*rados.Conn) error) error {
	if err := cmp.Or(r.broken, ctx.Err()); err != nil {
		return err
	}
	return r.conn.Use(do)
}

// InPool is Use with one pool open, in a guest's own namespace. It turns Ceph's errors for a missing thing and for silence into the contract's.
func (r *Reader) InPool(ctx context.Context, pool string, do func(*rados.Conn, *rados.IOContext) error) error {
	err := r.Use(ctx, func(conn *rados.Conn) error {
		io, err := conn.OpenIOContext(pool)
		if err != nil {
			return fmt.Errorf("pool %s: %w", pool, err)
		}
		defer io.Destroy()
		io.SetNamespace(r.Scope())
		return do(conn, io)
	})
	switch Errno(err) {
	case syscall.ENOENT:
		return fmt.Errorf("%w: %v", driver.ErrNotFound, err)
	case syscall.ETIMEDOUT:
		return kit.Waiting("Inactive", "The pool %s is inactive or full: its OSDs did not answer in time", pool)
	}
	return err
}
