package client

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// The reasons that conditions give while the monitors or the manager do not answer.
const (
	ReasonUnreachable = "NoQuorum"
	ReasonNoManager   = "NoManager"
)

// These match, with errors.Is, the kit.Waiting errors that have those reasons.
const (
	ErrUnreachable = kit.Cause(ReasonUnreachable)
	ErrNoManager   = kit.Cause(ReasonNoManager)
)

var errNoAnswer = errors.New("the monitors have stopped answering")

// Unreachable is the error of a Connection that has no quorum to talk to.
func Unreachable(why error) error {
	err := kit.Waiting(ReasonUnreachable, "Ceph cannot be reached: %v", why)
	if IsDenied(why) {
		return loginRefused{err}
	}
	return err
}

type loginRefused struct{ error }

func (l loginRefused) Unwrap() error { return l.error }

// IsLoginRefused reports whether Ceph is unreachable because the monitors do not accept the key.
func IsLoginRefused(err error) bool { return errors.As(err, new(loginRefused)) }

// Refusal is Ceph's answer to a command that it did not carry out.
type Refusal struct {
	Prefix string
	// Text is Ceph's explanation.
	Text string
	err  error
}

func (r *Refusal) Error() string {
	if r.Text == "" {
		return fmt.Sprintf("ceph %s: %v", r.Prefix, Errno(r.err))
	}
	return fmt.Sprintf("ceph %s: %s", r.Prefix, r.Text)
}

func (r *Refusal) Unwrap() error { return r.err }

// refusal leaves alone an error that has no number, and so does not come from Ceph.
func (c command) refusal(text string, err error) error {
	if Errno(err) == 0 {
		return err
	}
	return &Refusal{Prefix: c.prefix, Text: strings.TrimSpace(text), err: err}
}

// Errno returns the error number in an error from Ceph's libraries, or zero.
func Errno(err error) syscall.Errno {
	var coded interface{ ErrorCode() int }
	if !errors.As(err, &coded) {
		return 0
	}
	return syscall.Errno(max(coded.ErrorCode(), -coded.ErrorCode()))
}

func isTimeout(err error) bool { return Errno(err) == syscall.ETIMEDOUT }

// lacksModule recognises the answer of a manager that has just started, which advises enabling a module that is enabled.
func lacksModule(text string, err error) bool {
	return Errno(err) == syscall.ENOTSUP && strings.Contains(text, "is not enabled")
}

// IsMissing reports whether Ceph has answered that something does not exist.
func IsMissing(err error) bool { return Errno(err) == syscall.ENOENT }

// IsDenied reports whether Ceph has answered that the key does not allow something.
func IsDenied(err error) bool { return Errno(err) == syscall.EACCES || Errno(err) == syscall.EPERM }

// IgnoreMissing returns nil for an error which says that something does not exist.
func IgnoreMissing(err error) error {
	if IsMissing(err) || errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

// UnlessSilent is IgnoreMissing for the last error of a background job. It also drops that of a job which got no
// answer: observing the Pool or the cluster tells of that, and is up to date.
func UnlessSilent(err error) error {
	if kit.IsWaiting(err) {
		return nil
	}
	return IgnoreMissing(err)
}
