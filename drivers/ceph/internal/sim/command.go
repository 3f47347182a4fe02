package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"syscall"
)

// Errno is the error of a command that Ceph has refused. Like go-ceph's errors, it has ErrorCode.
type Errno syscall.Errno

func (e Errno) Error() string { return syscall.Errno(e).Error() }

// ErrorCode returns the negative error number.
func (e Errno) ErrorCode() int { return -int(e) }

// refusal is an Errno with Ceph's explanation.
type refusal struct {
	code syscall.Errno
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code syscall.Errno, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// object is a JSON object in an answer.
type object = map[string]any

// command is how one prefix is handled. A read has an answer, which is encoded as JSON unless it is bytes.
type command struct {
	run func(*Cluster, arguments) (any, error)
	// needs names the arguments that must be given, with spaces between.
	needs string
	// writes is true if it can change something, and manager if the active manager answers it.
	writes, manager bool
}

func reads(needs string, run func(*Cluster, arguments) (any, error)) command {
	return command{run: run, needs: needs}
}

// shows is for a read that takes no argument and cannot fail.
func shows(answer func(*Cluster) any) command {
	return command{run: func(c *Cluster, _ arguments) (any, error) { return answer(c), nil }}
}

// writes is for a command that has no answer.
func writes(needs string, run func(*Cluster, arguments) error) command {
	return command{run: func(c *Cluster, a arguments) (any, error) { return nil, run(c, a) }, needs: needs, writes: true}
}

func (c command) writing() command   { c.writes = true; return c }
func (c command) ofManager() command { c.manager = true; return c }

var commands = joined(monitorCommands, managerCommands, osdCommands, crushCommands, poolCommands, groupCommands,
	scrubCommands, healthCommands, authCommands, configCommands, fsCommands)

func joined(tables ...map[string]command) map[string]command {
	all := map[string]command{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

// Classify returns a request's prefix, and whether it can change something. A command that is not known can.
func Classify(request []byte) (prefix string, writes bool) {
	var head struct{ Prefix string }
	// A request that is not JSON has no prefix, and so is not known.
	_ = json.Unmarshal(request, &head)
	command, known := commands[head.Prefix]
	return head.Prefix, command.writes || !known
}

// Command has the arguments and results of librados' rados_mon_command. It never waits: where a real call would run
// out of time, it fails at once, with ErrNoQuorum if the monitors are silent and with ETIMEDOUT if the manager is.
func (c *Cluster) Command(request, input []byte) (out []byte, text string, err error) {
	defer c.look()()
	if !c.hasQuorum() {
		return nil, "", ErrNoQuorum
	}
	if out, ok := c.answers[string(request)]; ok {
		return bytes.Clone(out), "", nil
	}
	out, err = c.run(request, input)
	if refused := (*refusal)(nil); errors.As(err, &refused) {
		return out, refused.text, Errno(refused.code)
	}
	return out, "", err
}

func (c *Cluster) run(request, input []byte) ([]byte, error) {
	a := arguments{input: input}
	decoder := json.NewDecoder(bytes.NewReader(request))
	decoder.UseNumber()
	if err := decoder.Decode(&a.values); err != nil {
		return nil, refuse(syscall.EINVAL, "unparseable JSON %s", request)
	}
	prefix := a.text("prefix")
	command, known := commands[prefix]
	if !known {
		c.unknown = append(c.unknown, prefix)
		return nil, refuse(syscall.EINVAL, "the command %q is not simulated", prefix)
	}
	for name := range strings.FieldsSeq(command.needs) {
		if !a.has(name) {
			return nil, refuse(syscall.EINVAL, "%s needs the argument %s", prefix, name)
		}
	}
	if command.manager && !c.managerAnswers(prefix) {
		return nil, refuse(syscall.ETIMEDOUT, "")
	}
	if command.writes {
		c.writes++
		defer c.settle()
	}
	answer, err := command.run(c, a)
	out, isBytes := answer.([]byte)
	if !isBytes && answer != nil {
		// Answers are made of maps, slices and scalars, which always encode.
		out, _ = json.Marshal(answer)
	}
	// The status holds the age of the quorum, so it changes even when nothing happens.
	if err == nil && !command.writes && prefix != "status" {
		c.answers[string(request)] = bytes.Clone(out)
	}
	return out, err
}

// arguments are those of one command. One that is absent, or of another type, reads as the zero value.
type arguments struct {
	values map[string]any
	input  []byte
}

func (a arguments) has(name string) bool { return a.values[name] != nil }

func (a arguments) text(name string) string {
	text, _ := a.values[name].(string)
	return text
}

func (a arguments) flag(name string) bool { return a.values[name] == true }

func (a arguments) number(name string) int {
	text, _ := a.values[name].(json.Number)
	number, _ := text.Int64()
	return int(number)
}

// float refuses a number without a decimal point, which Ceph takes for an integer.
func (a arguments) float(name string) (float64, error) {
	text, _ := a.values[name].(json.Number)
	if !strings.Contains(string(text), ".") {
		return 0, refuse(syscall.EINVAL, "bad or missing field '%s'", name)
	}
	return text.Float64()
}

func (a arguments) list(name string) []string {
	items, _ := a.values[name].([]any)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}

// pairs reads a list such as ["host=a", "root=default"].
func (a arguments) pairs(name string) map[string]string {
	pairs := map[string]string{}
	for _, item := range a.list(name) {
		key, value, _ := strings.Cut(item, "=")
		pairs[key] = value
	}
	return pairs
}

// each maps a slice. Its result is never nil, so that JSON has [] as Ceph writes it.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

func find[T any](items []*T, match func(*T) bool) *T {
	for _, item := range items {
		if item != nil && match(item) {
			return item
		}
	}
	return nil
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
