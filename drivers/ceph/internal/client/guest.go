package client

import (
	"context"
	"strings"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/model"
)

// Keelson is a guest in a cluster that something else runs. Its key then allows little, and all that it stores lies in
// its scope: the RADOS namespace, and the subvolume group, of one name.

// ScopeOf returns the scope of a guest that has not been given one. It is never the one of a cluster's own Keelson.
func ScopeOf(user string) string {
	const prefix = model.Namespace + "."
	return prefix + strings.TrimPrefix(user, prefix)
}

// SetScope makes this a guest's connection.
func (r *Reader) SetScope(scope string) { r.scope.Store(&scope) }

// Scope is empty except for a guest.
func (r *Reader) Scope() string {
	if scope := r.scope.Load(); scope != nil {
		return *scope
	}
	return ""
}

// IsGuest reports whether something else runs the cluster.
func (r *Reader) IsGuest() bool { return r.Scope() != "" }

// GuestLink is a guest's Connection. The monitors pass on a command for the manager only if the key allows it to them,
// and keys are written to allow it to the manager. So such commands go there directly, over a second connection that
// has no time limits: Link.Send says why.
type GuestLink struct {
	*Link
	manager *Link
	// waiting has an entry for each command that the manager has yet to answer, and that therefore holds a thread.
	waiting chan struct{}
}

const (
	mostWaiting     = 16
	managerPatience = 10 * time.Second
)

// NewGuestLink returns a GuestLink that connects when it is first used.
func NewGuestLink() *GuestLink {
	return &GuestLink{Link: NewLink(), manager: newLink(nil), waiting: make(chan struct{}, mostWaiting)}
}

func (g *GuestLink) Aim(targets ...Target) {
	g.Link.Aim(targets...)
	g.manager.Aim(targets...)
}

func (g *GuestLink) Reset() {
	g.Link.Reset()
	g.manager.Reset()
}

func (g *GuestLink) Close() {
	g.Link.Close()
	g.manager.Close()
}

func (g *GuestLink) Send(ctx context.Context, request Request) ([]byte, string, error) {
	if !request.ToManager {
		return g.Link.Send(ctx, request)
	}
	type answer struct {
		out  []byte
		text string
		err  error
	}
	answered, late := make(chan answer, 1), time.After(managerPatience)
	select {
	case g.waiting <- struct{}{}:
	case <-late:
		return nil, "", timedOut{}
	}
	go func() {
		defer func() { <-g.waiting }()
		var a answer
		a.err = g.manager.Use(func(conn *rados.Conn) (err error) {
			if err = ctx.Err(); err == nil {
				a.out, a.text, err = conn.MgrCommandWithInputBuffer([][]byte{request.JSON}, request.Input)
			}
			return err
		})
		answered <- a
	}()
	select {
	case a := <-answered:
		return a.out, a.text, a.err
	case <-late:
		// A connection without time limits would never notice that all of its monitors have moved.
		g.manager.Reset()
		return nil, "", timedOut{}
	}
}

// timedOut is the error that librados gives when its own time limit has passed.
type timedOut struct{}

func (timedOut) Error() string  { return syscall.ETIMEDOUT.Error() }
func (timedOut) ErrorCode() int { return -int(syscall.ETIMEDOUT) }
