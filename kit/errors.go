package kit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Blocked is an error that explains itself to a user. Its message gives the cause and the next step.
type Blocked struct {
	// Reason is one CamelCase word, for the condition and the Event.
	Reason  string
	Message string
	// Stalled is true if nothing will change until somebody acts.
	Stalled bool
}

func (b *Blocked) Error() string { return b.Message }

// Waiting says that the work will go on by itself. The loop tries again soon.
func Waiting(reason, format string, args ...any) error {
	return &Blocked{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Stalled says that somebody has to act. The loop tries again on a change and at its resync interval.
func Stalled(reason, format string, args ...any) error {
	return &Blocked{Reason: reason, Message: fmt.Sprintf(format, args...), Stalled: true}
}

// IsStalled reports whether err is, or wraps, an error from Stalled.
func IsStalled(err error) bool { return holdsBlocked(err, true) }

// IsWaiting reports whether err is, or wraps, an error from Waiting.
func IsWaiting(err error) bool { return holdsBlocked(err, false) }

// WithReason returns the part of err that is Waiting or Stalled for this reason, or nil.
func WithReason(err error, reason string) error {
	for _, part := range flatten(err) {
		if b := (*Blocked)(nil); errors.As(part, &b) && b.Reason == reason {
			return part
		}
	}
	return nil
}

func holdsBlocked(err error, stalled bool) bool {
	return slices.ContainsFunc(flatten(err), func(part error) bool {
		var b *Blocked
		return errors.As(part, &b) && b.Stalled == stalled
	})
}

// flatten undoes errors.Join, so that a step can report several things at once. Words that were
// wrapped around a join go around each of its parts.
func flatten(err error) []error {
	switch wrapper := err.(type) {
	case nil:
		return nil
	case interface{ Unwrap() []error }:
		// fmt.Errorf with several %w has this method too, but splitting it would lose its words.
		if joined := errors.Join(wrapper.Unwrap()...); joined == nil || joined.Error() != err.Error() {
			break
		}
		var all []error
		for _, part := range wrapper.Unwrap() {
			all = append(all, flatten(part)...)
		}
		return all
	case interface{ Unwrap() error }:
		parts := flatten(wrapper.Unwrap())
		if len(parts) < 2 {
			break
		}
		before, after, _ := strings.Cut(err.Error(), wrapper.Unwrap().Error())
		for i, part := range parts {
			parts[i] = fmt.Errorf("%s%w%s", before, part, after)
		}
		return parts
	}
	return []error{err}
}
