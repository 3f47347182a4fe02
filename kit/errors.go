package kit

import (
	"errors"
	"fmt"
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
func IsStalled(err error) bool {
	var b *Blocked
	return errors.As(err, &b) && b.Stalled
}

// IsWaiting reports whether err is, or wraps, an error from Waiting.
func IsWaiting(err error) bool {
	var b *Blocked
	return errors.As(err, &b) && !b.Stalled
}

// flatten undoes errors.Join, so that a step can report several things at once.
func flatten(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		if err == nil {
			return nil
		}
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, flatten(part)...)
	}
	return all
}
