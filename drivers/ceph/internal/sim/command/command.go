// Package command has the form of a simulated command: its arguments, its answer and its refusal.
package command

// Table holds the handlers of some commands, by prefix.
type Table map[string]Handler

// Handler is how one prefix is handled. A read has an answer, which is encoded as JSON unless it is bytes.
type Handler struct {
	Run func(Args) (any, error)
	// Needs names the arguments that must be given, with spaces between.
	Needs string
	// Writes is true if it can change something, and Manager if the active manager answers it.
	Writes, Manager bool
}

// Reads is for a command that has an answer.
func Reads(needs string, run func(Args) (any, error)) Handler {
	return Handler{Run: run, Needs: needs}
}

// Shows is for a read that takes no argument and cannot fail.
func Shows(answer func() any) Handler {
	return Handler{Run: func(Args) (any, error) { return answer(), nil }}
}

// Writes is for a command that has no answer.
func Writes(needs string, run func(Args) error) Handler {
	return Handler{Run: func(a Args) (any, error) { return nil, run(a) }, Needs: needs, Writes: true}
}

// Writing marks a command that has an answer as one that also changes something.
func (h Handler) Writing() Handler { h.Writes = true; return h }

// OfManager marks a command as one that the active manager answers.
func (h Handler) OfManager() Handler { h.Manager = true; return h }
