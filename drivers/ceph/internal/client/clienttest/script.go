// Package clienttest has a client.Connection that answers from a table, for tests of a few commands. Package sim
// simulates a whole cluster.
package clienttest

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
)

// Script answers each command by its prefix, and notes what it was sent. The zero value answers {} to everything.
type Script struct {
	Answers map[string]string
	// Refusals take precedence over Answers.
	Refusals map[string]syscall.Errno
	// Explanation is the text of every refusal.
	Explanation string

	mu   sync.Mutex
	sent map[string][]client.Request
}

// Errno is a refusal, in the form that go-ceph gives one.
type Errno syscall.Errno

func (e Errno) Error() string { return syscall.Errno(e).Error() }

// ErrorCode is negative, as librados returns it.
func (e Errno) ErrorCode() int { return -int(e) }

// Send implements client.Connection.
func (s *Script) Send(_ context.Context, request client.Request) ([]byte, string, error) {
	var command struct{ Prefix string }
	if err := json.Unmarshal(request.JSON, &command); err != nil {
		return nil, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == nil {
		s.sent = map[string][]client.Request{}
	}
	s.sent[command.Prefix] = append(s.sent[command.Prefix], request)
	if code := s.Refusals[command.Prefix]; code != 0 {
		return nil, s.Explanation, Errno(code)
	}
	return []byte(cmp.Or(s.Answers[command.Prefix], "{}")), "", nil
}

// Sent returns the commands with this prefix that have been sent.
func (s *Script) Sent(prefix string) []client.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent[prefix]
}

// Use finds no pool.
func (*Script) Use(func(*rados.Conn) error) error { return Errno(syscall.ENOENT) }

// A Script is always connected, and needs no key.

func (*Script) Aim(...client.Target)   {}
func (*Script) Key() string            { return "" }
func (*Script) DownFor() time.Duration { return 0 }

// IsMute implements client.Connection.
func (*Script) IsMute(context.Context, string) bool { return false }
func (*Script) Reset()                              {}
func (*Script) Close()                              {}
