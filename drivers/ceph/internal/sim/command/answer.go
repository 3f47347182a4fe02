package command

import (
	"fmt"
	"syscall"
	"time"
)

// Object is a JSON object in an answer.
type Object = map[string]any

// Bit is 1 for true, as many of Ceph's answers have it.
func Bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// Stamp writes a time as Ceph does.
func Stamp(t time.Time) string {
	if t.IsZero() {
		return "0.000000"
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000-0700")
}

// NoUUID is the UUID of something that has none.
const NoUUID = "00000000-0000-0000-0000-000000000000"

// Refusal is an error number with Ceph's explanation.
type Refusal struct {
	Code syscall.Errno
	Text string
}

func (r *Refusal) Error() string { return r.Text }

// Refuse returns a *Refusal.
func Refuse(code syscall.Errno, format string, args ...any) error {
	return &Refusal{code, fmt.Sprintf(format, args...)}
}
